/* Keeps lookups away from a cache that fails call after call, until a probe finds it well again. */
#ifndef KW_READTHROUGH_BREAKER_H
#define KW_READTHROUGH_BREAKER_H

#include "base/setup.h"

#define KW_BREAKER_FAILURES 5

typedef struct kw_breaker {
    kw_setup *setup;
    kw_monitor *janitor;       /* woken when the breaker opens or closes */
    _Atomic uint32_t failures; /* in a row; it is open from KW_BREAKER_FAILURES */
    _Atomic kw_instant probe_at;
    pthread_mutex_t lock; /* guards the rest */
    kw_error error;
    kw_instant partly_up_until; /* failures and successes were mixed just now */
} kw_breaker;

void kw_breaker_init(kw_breaker *breaker, kw_setup *setup, kw_monitor *janitor);

static inline bool kw_breaker_is_open(const kw_breaker *breaker) {
    return atomic_load_explicit(&breaker->failures, memory_order_relaxed) >= KW_BREAKER_FAILURES;
}

/* While it is open: when the next probe is due, on the guard's clock. */
static inline kw_instant kw_breaker_probe_time(const kw_breaker *breaker) {
    return breaker->probe_at;
}

void kw_breaker_note_probe(kw_breaker *breaker);
void kw_breaker_note_success(kw_breaker *breaker);
void kw_breaker_note_failure(kw_breaker *breaker, const kw_error *error);
void kw_breaker_report(kw_breaker *breaker, kw_stats *stats);

#endif
