/* The time that policy runs on: the system's clocks, or one that a test injects. */
#ifndef KW_BASE_CLOCK_H
#define KW_BASE_CLOCK_H

#include <keyweir/base.h>

#include <time.h>

typedef struct kw_clock {
    int64_t (*injected)(void *context);
    void *context;
    kw_duration coarse_slack; /* how far behind the coarse clock may be */
} kw_clock;

kw_clock kw_clock_make(int64_t (*injected)(void *context), void *context);

static inline int64_t kw_read_clock(clockid_t id) {
    struct timespec now;
    (void)clock_gettime(id, &now);
    return KW_SECONDS(now.tv_sec) + now.tv_nsec;
}

static inline int64_t kw_clock_read(const kw_clock *clock, clockid_t id) {
    return clock->injected != NULL ? clock->injected(clock->context) : kw_read_clock(id);
}

static inline kw_instant kw_clock_now(const kw_clock *clock) {
    return kw_clock_read(clock, CLOCK_MONOTONIC);
}

/* Nanoseconds since 1970. */
static inline int64_t kw_clock_wall(const kw_clock *clock) {
    return kw_clock_read(clock, CLOCK_REALTIME);
}

/* Whether `limit` is still ahead. The precise clock costs more than the rest of a rejection, so it
 * is read only when the coarse one is too close to the limit to tell. */
static inline bool kw_clock_is_before(const kw_clock *clock, kw_instant limit) {
    return limit == KW_FOREVER ||
           kw_clock_read(clock, CLOCK_MONOTONIC_COARSE) + clock->coarse_slack < limit ||
           kw_clock_now(clock) < limit;
}

/* When, on kw_now, a thread that waits for `instant` on this clock should look again. */
kw_instant kw_clock_wake_time(const kw_clock *clock, kw_instant instant);

static inline int64_t kw_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t kw_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline double kw_in_seconds(kw_duration span) {
    return (double)span / 1e9;
}

#endif
