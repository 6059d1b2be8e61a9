#include "readthrough/breaker.h"

#include "base/errors.h"

#include <string.h>

#define PROBE_EVERY KW_SECONDS(1)

void kw_breaker_init(kw_breaker *breaker, kw_setup *setup, kw_monitor *janitor) {
    breaker->setup = setup;
    breaker->janitor = janitor;
    kw_mutex_init(&breaker->lock);
}

void kw_breaker_note_probe(kw_breaker *breaker) {
    breaker->probe_at = kw_clock_now(&breaker->setup->clock) + PROBE_EVERY;
}

void kw_breaker_note_success(kw_breaker *breaker) {
    if (atomic_load_explicit(&breaker->failures, memory_order_relaxed) == 0) {
        return;
    }
    kw_setup *setup = breaker->setup;
    kw_lock(&breaker->lock);
    const bool was_open = atomic_exchange(&breaker->failures, 0) >= KW_BREAKER_FAILURES;
    kw_error_reset(&breaker->error);
    if (!was_open) {
        breaker->partly_up_until = kw_clock_now(&setup->clock) + setup->options.cache_timeout;
    }
    kw_unlock(&breaker->lock);
    if (was_open) {
        kw_monitor_wake(breaker->janitor);
        kw_log(setup, KW_TOPIC_BREAKER_CLOSED, "the cache answers again");
    }
}

void kw_breaker_note_failure(kw_breaker *breaker, const kw_error *error) {
    kw_lock(&breaker->lock);
    (void)kw_pass_on(&breaker->error, error);
    const kw_instant now = kw_clock_now(&breaker->setup->clock);
    breaker->probe_at = now + PROBE_EVERY;
    /* With one dead server of several, runs of failures come by chance, many times a second. */
    const bool by_chance =
        breaker->failures == KW_BREAKER_FAILURES - 1 && now < breaker->partly_up_until;
    const bool opens = !by_chance && ++breaker->failures == KW_BREAKER_FAILURES;
    kw_unlock(&breaker->lock);
    if (opens) { /* woken for nothing, the janitor may repeat a remove that a writer has in hand */
        kw_monitor_wake(breaker->janitor);
        kw_log(breaker->setup, KW_TOPIC_BREAKER_OPENED, "doing without the cache: %s",
               error->message);
    }
}

void kw_breaker_report(kw_breaker *breaker, kw_stats *stats) {
    kw_lock(&breaker->lock);
    stats->breaker_open = kw_breaker_is_open(breaker);
    memcpy(stats->cache_error, breaker->error.message, sizeof stats->cache_error);
    kw_unlock(&breaker->lock);
}
