/* The read-through's parts, and its share in a change. */
#include "readthrough/readthrough.h"

#include "base/counters.h"

kw_status kw_readthrough_init(kw_readthrough *through, kw_setup *setup, kw_gate *gate,
                              kw_error *error) {
    kw_monitor *work = &through->janitor_work;
    through->setup = setup;
    through->gate = gate;
    through->client = (kw_client){.setup = setup, .breaker = &through->breaker};
    through->janitor = (kw_janitor){.setup = setup,
                                    .client = &through->client,
                                    .breaker = &through->breaker,
                                    .dirty = &through->dirty,
                                    .work = work};
    kw_monitor_init(work);
    kw_prefix_init(&through->prefix, setup);
    kw_breaker_init(&through->breaker, setup, work);
    kw_limiter_init(&through->limiter, setup->options.max_loads, setup->options.max_queued_loads);
    kw_status status = kw_validity_init(&through->validity, setup, error);
    if (status == KW_OK) {
        status = kw_flights_init(&through->flights, setup, gate, error);
    }
    if (status != KW_OK || setup->options.cache == NULL) {
        return status;
    }
    status = kw_dirty_init(&through->dirty, setup->options.max_dirty_bytes, &through->client,
                           &through->prefix, work, error);
    return status == KW_OK ? kw_janitor_start(&through->janitor, error) : status;
}

void kw_readthrough_destroy(kw_readthrough *through) {
    kw_janitor_stop(&through->janitor);
    kw_flights_destroy(&through->flights);
    kw_dirty_destroy(&through->dirty);
}

static void on_changed(void *context, kw_key key) {
    kw_readthrough *through = context;
    if (through->setup->options.cache != NULL && !kw_dirty_mark(&through->dirty, key)) {
        kw_count(through->setup, KW_COUNTER_dirty_overflows, 1);
        kw_validity_invalidate(&through->validity, 0);
    }
    kw_flights_detach(&through->flights, key);
}

static void on_reset(void *context, kw_duration ago) {
    kw_readthrough *through = context;
    kw_validity_invalidate(&through->validity, ago);
    kw_flights_detach_all(&through->flights);
}

static void on_applied(void *context) {
    kw_readthrough *through = context;
    kw_monitor_wake(&through->janitor_work);
}

kw_gate_listener kw_readthrough_listener(kw_readthrough *through) {
    return (kw_gate_listener){through, on_changed, on_reset, on_applied};
}

void kw_readthrough_remove(kw_readthrough *through, const kw_key *keys, size_t count,
                           kw_instant deadline) {
    if (through->setup->options.cache != NULL) {
        kw_dirty_remove(&through->dirty, keys, count, deadline);
    }
}

void kw_readthrough_report(kw_readthrough *through, kw_stats *stats) {
    stats->dirty_keys = kw_dirty_count(&through->dirty);
    kw_breaker_report(&through->breaker, stats);
    kw_limiter_report(&through->limiter, stats);
    kw_load_times_report(&through->load_times, stats);
}
