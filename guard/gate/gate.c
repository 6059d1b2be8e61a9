#include "gate/gate.h"

#include "filter/for_gate.h"
#include "gate/spelling.h"

/* Every deleted key is a sure false positive until the next rebuild. One in this many is too many.
 */
#define KEYS_PER_TOLERATED_DELETE 10

kw_status kw_gate_init(kw_gate *gate, kw_setup *setup, kw_gate_listener listener, kw_error *error) {
    gate->setup = setup;
    gate->listener = listener;
    gate->feed_until = setup->options.sole_writer ? KW_FOREVER : 0;
    gate->filter_until = KW_FOREVER;
    kw_spelling_choose(&setup->source);
    kw_mutex_init(&gate->next_lock);
    kw_mutex_init(&gate->keep_lock);
    kw_monitor_init(&gate->upkeep);
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < KW_STRIPE_COUNT; i++) {
        kw_mutex_init(&gate->stripes[i].lock);
        status = kw_keyset_init(&gate->stripes[i].misses,
                                setup->options.max_miss_bytes / KW_STRIPE_COUNT, error);
    }
    return status;
}

void kw_gate_destroy(kw_gate *gate) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_keyset_destroy(&gate->stripes[i].misses);
    }
    kw_filter_close(gate->filter);
    kw_filter_close(gate->stranded);
}

static void lock_all(kw_gate *gate) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_lock(&gate->stripes[i].lock);
    }
}

static void unlock_all(kw_gate *gate) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_unlock(&gate->stripes[i].lock);
    }
}

static bool is_worn(const kw_gate *gate) {
    return gate->keys > gate->capacity || gate->deletes > gate->keys / KEYS_PER_TOLERATED_DELETE;
}

/* Under the key's stripe lock. Returns whether this is the change that wore the filter out. */
static bool add_to_filters(kw_gate *gate, kw_bytes key, kw_change change) {
    bool is_new = true;
    kw_filter *current = gate->filter;
    if (current != NULL) {
        (void)kw_filter_add(current, key.data, key.length, &is_new, NULL);
        gate->keys += is_new;
        gate->deletes += change == KW_CHANGE_DELETE;
    }
    if (gate->next != NULL) {
        bool is_new_in_next = false;
        kw_lock(&gate->next_lock);
        (void)kw_filter_add(gate->next, key.data, key.length, &is_new_in_next, NULL);
        kw_unlock(&gate->next_lock);
        gate->next_keys += is_new && is_new_in_next; /* the scan counts the old keys */
        gate->next_deletes += change == KW_CHANGE_DELETE;
    }
    return !gate->worn && is_worn(gate) && !atomic_exchange(&gate->worn, true);
}

static kw_status apply(kw_gate *gate, kw_bytes spelled, kw_change change, bool filter_only,
                       kw_error *error) {
    char scratch[KW_SCRATCH_BYTES];
    kw_bytes canonical;
    const kw_status status =
        kw_spell_stored(&gate->setup->source, spelled, scratch, &canonical, error);
    if (status == KW_ABSENT) {
        return KW_OK;
    }
    if (status != KW_OK) {
        kw_gate_reset(gate);
        return status;
    }
    const kw_key key = kw_key_of(gate->setup, canonical);
    kw_stripe *stripe = kw_gate_stripe(gate, key);
    kw_lock(&stripe->lock);
    const bool wore_out = add_to_filters(gate, canonical, change);
    if (!filter_only) {
        kw_node *miss = kw_keyset_find(&stripe->misses, key);
        if (miss != NULL) {
            kw_keyset_delete(&stripe->misses, miss);
        }
        gate->listener.changed(gate->listener.context, key);
    }
    kw_unlock(&stripe->lock);
    if (wore_out) {
        kw_monitor_wake(&gate->upkeep);
    }
    return KW_OK;
}

kw_status kw_gate_changed(kw_gate *gate, kw_bytes key, kw_change change, kw_error *error) {
    return apply(gate, key, change, false, error);
}

static void reset(kw_gate *gate, kw_duration ago, bool spare_saved) {
    lock_all(gate);
    if (gate->standing == KW_FILTER_WHOLE || (gate->standing == KW_FILTER_SAVED && !spare_saved)) {
        gate->standing = KW_FILTER_DEMOTED;
    }
    gate->resets++;
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_keyset_clear(&gate->stripes[i].misses);
    }
    gate->listener.reset(gate->listener.context, ago);
    unlock_all(gate);
    kw_monitor_wake(&gate->upkeep);
}

void kw_gate_reset(kw_gate *gate) {
    kw_count(gate->setup, KW_COUNTER_gaps, 1);
    reset(gate, 0, false);
}

void kw_gate_anchor(kw_gate *gate, kw_duration history) {
    reset(gate, history, true);
}

/* Under all the stripe locks. */
static void install(kw_gate *gate, const kw_generation *generation, kw_standing standing) {
    gate->capacity = generation->capacity;
    gate->began = generation->began;
    gate->keys = generation->keys + gate->next_keys;
    gate->deletes = gate->next_deletes;
    gate->worn = is_worn(gate);
    gate->filter = generation->filter;
    gate->standing = standing;
    gate->filter_until = kw_after(generation->began, gate->setup->options.max_filter_age);
}

uint64_t kw_gate_next_begin(kw_gate *gate, kw_filter *next) {
    lock_all(gate);
    gate->next = next;
    gate->next_keys = 0;
    gate->next_deletes = 0;
    const uint64_t resets = gate->resets;
    unlock_all(gate);
    return resets;
}

void kw_gate_next_add(kw_gate *gate, const uint64_t *prepared, size_t count) {
    kw_lock(&gate->next_lock);
    kw_filter_add_exclusive(gate->next, prepared, count);
    kw_unlock(&gate->next_lock);
}

bool kw_gate_next_commit(kw_gate *gate, const kw_generation *built, uint64_t resets) {
    lock_all(gate);
    const bool sound = gate->resets == resets;
    kw_filter *retired = sound ? gate->filter : gate->next;
    if (sound) {
        install(gate, built, KW_FILTER_WHOLE);
    }
    gate->next = NULL;
    unlock_all(gate);

    if (!sound || kw_slots_await_readers(&gate->setup->slots)) {
        kw_lock(&gate->keep_lock);
        kw_filter_close(retired);
        kw_unlock(&gate->keep_lock);
    } else {
        gate->stranded = retired;
    }
    return sound;
}

void kw_gate_next_abandon(kw_gate *gate) {
    lock_all(gate);
    kw_filter *abandoned = gate->next;
    gate->next = NULL;
    unlock_all(gate);
    kw_filter_close(abandoned);
}

void kw_gate_saved_adopt(kw_gate *gate, const kw_generation *saved) {
    install(gate, saved, KW_FILTER_SAVED);
}

kw_status kw_gate_saved_add(kw_gate *gate, kw_bytes key, kw_change change, kw_error *error) {
    return apply(gate, key, change, true, error);
}

void kw_gate_saved_decide(kw_gate *gate, kw_standing standing) {
    lock_all(gate);
    if (gate->standing == KW_FILTER_SAVED) {
        gate->standing = standing;
    }
    unlock_all(gate);
    kw_monitor_wake(&gate->upkeep);
}

kw_standing kw_gate_current(kw_gate *gate, kw_generation *current) {
    kw_lock(&gate->stripes[0].lock);
    *current = (kw_generation){gate->filter, gate->capacity, gate->keys, gate->began};
    const kw_standing standing = gate->standing;
    kw_unlock(&gate->stripes[0].lock);
    return standing;
}
