/* The read-through's parts, and its share in a change. */
#include "readthrough/readthrough.h"

#include "gate/spelling.h"

kw_status kw_readthrough_init(kw_readthrough *through, kw_setup *setup, kw_gate *gate,
                              kw_error *error) {
    through->setup = setup;
    kw_limiter_init(&through->limiter, setup->options.max_loads, setup->options.max_queued_loads);
    kw_status status = kw_store_init(&through->store, setup, error);
    if (status == KW_OK) {
        status = kw_flights_init(&through->flights, gate, error);
    }
    return status == KW_OK ? kw_janitor_start(&through->janitor, &through->store, error) : status;
}

void kw_readthrough_destroy(kw_readthrough *through) {
    kw_janitor_stop(&through->janitor);
    kw_flights_destroy(&through->flights);
    kw_store_destroy(&through->store);
}

static void on_changed(void *context, kw_key key) {
    kw_readthrough *through = context;
    if (kw_store_exists(&through->store)) {
        char room[KW_CACHE_KEY_BYTES];
        kw_store_mark_dirty(&through->store, kw_store_key(&through->store, key, room));
    }
    kw_flights_detach(&through->flights, key);
}

static void on_reset(void *context, kw_duration ago) {
    kw_readthrough *through = context;
    kw_store_distrust(&through->store, ago);
    kw_flights_detach_all(&through->flights);
}

static void on_applied(void *context) {
    kw_readthrough *through = context;
    kw_monitor_wake(&through->store.upkeep);
}

kw_gate_listener kw_readthrough_listener(kw_readthrough *through) {
    return (kw_gate_listener){through, on_changed, on_reset, on_applied};
}

/* Packs keys from `*next` on, until the parcel is full or they run out. */
static void pack(kw_store *store, const kw_bytes *keys, size_t count, size_t *next,
                 kw_key_batch *parcel) {
    kw_key_batch_empty(parcel);
    for (; *next < count; ++*next) {
        char scratch[KW_SCRATCH_BYTES];
        char room[KW_CACHE_KEY_BYTES];
        kw_bytes key;
        if (kw_spell_stored(&store->setup->source, keys[*next], scratch, &key, NULL) == KW_OK &&
            !kw_pending_take(&store->dirty, kw_store_key(store, kw_key_of(store->setup, key), room),
                             parcel)) {
            return;
        }
    }
}

void kw_readthrough_remove(kw_readthrough *through, const kw_bytes *keys, size_t count,
                           kw_instant deadline) {
    kw_store *store = &through->store;
    if (!kw_store_exists(store)) {
        return;
    }
    for (size_t next = 0; next < count && kw_now() < deadline;) {
        kw_key_batch parcel;
        pack(store, keys, count, &next, &parcel);
        if (kw_store_clean(store, &parcel, deadline, false) < parcel.count) {
            break;
        }
    }
    if (kw_pending_count(&store->dirty) > 0) {
        kw_monitor_wake(&store->upkeep);
    }
}

void kw_readthrough_report(kw_readthrough *through, kw_stats *stats) {
    kw_store_report(&through->store, stats);
    kw_limiter_report(&through->limiter, stats);
    kw_load_times_report(&through->load_times, stats);
}
