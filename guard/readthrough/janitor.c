#include "readthrough/janitor.h"

#define RETRY_AFTER KW_MILLISECONDS(50)
#define LAST_TRY_TIMEOUT KW_MILLISECONDS(500)

/* Returns whether it got anywhere. */
static bool clean_oldest(kw_store *store, kw_instant deadline) {
    kw_key_batch parcel;
    kw_pending_take_oldest(&store->dirty, &parcel);
    return parcel.count == 0 || kw_store_clean(store, &parcel, deadline, true) > 0;
}

static void *run(void *argument) {
    kw_janitor *janitor = argument;
    kw_store *store = janitor->store;
    const kw_clock *clock = &store->setup->clock;
    kw_instant retry_at = 0;
    uint64_t overflows = 0;
    kw_lock(&store->upkeep.lock);
    while (!janitor->stopping) {
        const bool probing = kw_store_breaker_is_open(store);
        if (probing && kw_clock_now(clock) < store->probe_at) {
            (void)kw_monitor_wait(&store->upkeep, kw_clock_wake_time(clock, store->probe_at));
            continue;
        }
        const bool idle = kw_pending_count(&store->dirty) == 0;
        if (!probing && (idle || kw_now() < retry_at)) {
            (void)kw_monitor_wait(&store->upkeep, idle ? KW_FOREVER : retry_at);
            continue;
        }
        kw_unlock(&store->upkeep.lock);
        if (probing) {
            kw_store_probe(store);
        } else if (!clean_oldest(store, KW_FOREVER)) {
            retry_at = kw_now() + RETRY_AFTER;
        }
        /* Logged from here because overflows happen under a stripe lock. */
        const uint64_t seen = overflows;
        overflows = kw_records_total(&store->setup->records, KW_COUNTER_dirty_overflows);
        if (overflows != seen) {
            kw_log(store->setup, KW_TOPIC_DIRTY_OVERFLOW,
                   "the dirty set is full, so earlier cache entries no longer count");
        }
        kw_lock(&store->upkeep.lock);
    }
    kw_unlock(&store->upkeep.lock);

    const kw_instant deadline = kw_now() + LAST_TRY_TIMEOUT;
    if (kw_store_breaker_is_open(store) && kw_pending_count(&store->dirty) > 0) {
        kw_store_probe(store);
    }
    while (kw_pending_count(&store->dirty) > 0 && kw_now() < deadline &&
           clean_oldest(store, deadline)) {
    }
    return NULL;
}

kw_status kw_janitor_start(kw_janitor *janitor, kw_store *store, kw_error *error) {
    janitor->store = store;
    return kw_store_exists(store)
               ? kw_thread_start(&janitor->thread, "kw-janitor", run, janitor, error)
               : KW_OK;
}

void kw_janitor_stop(kw_janitor *janitor) {
    if (janitor->thread.running) {
        janitor->stopping = true;
        kw_monitor_wake(&janitor->store->upkeep);
        kw_thread_join(&janitor->thread);
    }
}
