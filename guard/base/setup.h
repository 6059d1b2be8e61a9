/* What all parts of one guard share: its checked options, adapters, clock, counters and log. */
#ifndef KW_BASE_SETUP_H
#define KW_BASE_SETUP_H

#include "base/clock.h"
#include "base/keyset.h"
#include "base/slots.h"

#include <keyweir/keyweir.h>

#include <xxhash.h>

#define KW_MAX_NAME_BYTES 64

/* Keeps a step of a rejection or a hit within its caller and that one's registers. */
#define KW_HOT static inline __attribute__((always_inline))

/* Each topic has its own rate limit, so that a noisy one does not hide the others. */
typedef enum kw_topic {
    KW_TOPIC_REBUILT,
    KW_TOPIC_REBUILD_FAILED,
    KW_TOPIC_SNAPSHOT,
    KW_TOPIC_FEED_FAILED,
    KW_TOPIC_GAP,
    KW_TOPIC_PUBLISH_FAILED,
    KW_TOPIC_LOAD_FAILED,
    KW_TOPIC_CACHE_FAILED,
    KW_TOPIC_BREAKER_OPENED,
    KW_TOPIC_BREAKER_CLOSED,
    KW_TOPIC_DIRTY_OVERFLOW,
    KW_TOPIC_SHADOW_WRONG,
    KW_TOPIC_COUNT
} kw_topic;

/* Constant once made, but for the atomics. */
typedef struct kw_setup {
    kw_slots slots;
    kw_clock clock;
    uint64_t seed; /* secret, so that nobody can aim keys at one bucket */
    kw_source source;
    kw_cache cache;
    kw_feed feed;
    /* With the defaults filled in, and every pointer leading into this struct or owned by it. */
    kw_guard_options options;
    char name[KW_MAX_NAME_BYTES + 1];
    char *snapshot_path;
    uint64_t identity; /* a hash of all that a saved filter has to agree with */
    alignas(KW_CACHE_LINE) _Atomic kw_instant quiet_until[KW_TOPIC_COUNT];
} kw_setup;

/* `setup` starts zeroed, and is destroyed whether or not this succeeds. */
kw_status kw_setup_init(kw_setup *setup, const kw_guard_options *options, kw_error *error);
void kw_setup_destroy(kw_setup *setup);

/* Call it with no lock held: it runs the user's callback. */
void kw_log(kw_setup *setup, kw_topic topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline void kw_count(const kw_setup *setup, kw_counter counter, uint64_t amount) {
    (void)kw_slots_add(&setup->slots, kw_slots_own(&setup->slots), counter, amount);
}

static inline kw_key kw_key_of(const kw_setup *setup, kw_bytes canonical) {
    return (kw_key){canonical, XXH3_64bits_withSeed(canonical.data, canonical.length, setup->seed)};
}

/* Readies an error for a callback, which may fail without filling it. */
static inline void kw_error_reset(kw_error *error) {
    error->status = KW_OK;
    error->message[0] = '\0';
}

/* A callback returned `status` instead of succeeding: makes that a failure that says `what` failed
 * and why. A status that is an answer becomes KW_ERR_IO, so that it can never pass for one. */
kw_status kw_callback_failed(kw_error *error, kw_status status, const char *what);

/* Hands a kept error to a caller, and returns its status. */
static inline kw_status kw_pass_on(kw_error *error, const kw_error *kept) {
    return kw_fail(error, kept->status, "%s", kept->message);
}

#endif
