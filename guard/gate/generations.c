#include "gate/generations.h"

#include "filter/for_gate.h"

/* A deleted key passes the filter until the next rebuild, so many deletes bring that forward. */
#define KEYS_PER_TOLERATED_DELETE 10

void kw_generations_init(kw_generations *all, kw_setup *setup, kw_stripes *stripes,
                         kw_trust *trust) {
    *all = (kw_generations){.setup = setup, .stripes = stripes, .trust = trust};
    kw_mutex_init(&all->next_lock);
    kw_mutex_init(&all->pin_lock);
}

void kw_generations_destroy(kw_generations *all) {
    kw_filter_close(all->current);
    kw_filter_close(all->stranded);
}

static bool needs_rebuild(const kw_generations *all) {
    return all->keys > all->capacity || all->deletes > all->keys / KEYS_PER_TOLERATED_DELETE;
}

bool kw_generations_add(kw_generations *all, kw_bytes key, kw_change change) {
    bool is_new = true;
    kw_filter *current = all->current;
    if (current != NULL) {
        (void)kw_filter_add(current, key.data, key.length, &is_new, NULL);
        all->keys += is_new;
        all->deletes += change == KW_CHANGE_DELETE;
    }
    if (all->next != NULL) {
        bool is_new_in_next = false;
        kw_lock(&all->next_lock);
        (void)kw_filter_add(all->next, key.data, key.length, &is_new_in_next, NULL);
        kw_unlock(&all->next_lock);
        all->next_keys += is_new && is_new_in_next; /* the scan counts the old keys */
        all->next_deletes += change == KW_CHANGE_DELETE;
    }
    return !all->needs_rebuild && needs_rebuild(all) && !atomic_exchange(&all->needs_rebuild, true);
}

void kw_generations_reset(kw_generations *all) {
    kw_trust_move(all->trust, KW_FILTER_COMPLETE, KW_FILTER_INCOMPLETE);
    all->resets++;
}

/* Under all the stripe locks. */
static void install(kw_generations *all, const kw_generation_info *info, kw_filter_state state) {
    all->capacity = info->capacity;
    all->began = info->began;
    all->keys = info->keys + all->next_keys;
    all->deletes = all->next_deletes;
    all->needs_rebuild = needs_rebuild(all);
    all->current = info->filter;
    kw_trust_new_filter(all->trust, state, info->began);
}

void kw_generations_start_from(kw_generations *all, const kw_generation_info *saved) {
    install(all, saved, KW_FILTER_SAVED);
}

uint64_t kw_generations_begin(kw_generations *all, kw_filter *next) {
    kw_stripes_each(all->stripes, kw_lock);
    all->next = next;
    all->next_keys = 0;
    all->next_deletes = 0;
    const uint64_t resets = all->resets;
    kw_stripes_each(all->stripes, kw_unlock);
    return resets;
}

void kw_generations_add_scanned(kw_generations *all, const uint64_t *prepared, size_t count) {
    kw_lock(&all->next_lock);
    kw_filter_add_exclusive(all->next, prepared, count);
    kw_unlock(&all->next_lock);
}

bool kw_generations_commit(kw_generations *all, const kw_generation_info *built, uint64_t resets) {
    kw_stripes_each(all->stripes, kw_lock);
    const bool sound = all->resets == resets;
    kw_filter *retired = sound ? all->current : all->next;
    if (sound) {
        install(all, built, KW_FILTER_COMPLETE);
    }
    all->next = NULL;
    kw_stripes_each(all->stripes, kw_unlock);

    if (!sound || kw_records_await_readers(&all->setup->records)) {
        kw_generations_pin(all);
        kw_filter_close(retired);
        kw_generations_unpin(all);
    } else {
        all->stranded = retired;
    }
    return sound;
}

void kw_generations_abandon(kw_generations *all) {
    kw_filter *abandoned = all->next;
    (void)kw_generations_begin(all, NULL);
    kw_filter_close(abandoned);
}

kw_filter_state kw_generations_describe(kw_generations *all, kw_generation_info *current) {
    kw_lock(kw_stripe_lock(all->stripes, 0));
    *current = (kw_generation_info){all->current, all->capacity, all->keys, all->began};
    const kw_filter_state state = kw_trust_filter_state(all->trust);
    kw_unlock(kw_stripe_lock(all->stripes, 0));
    return state;
}

void kw_generations_pin(kw_generations *all) {
    kw_lock(&all->pin_lock);
}

void kw_generations_unpin(kw_generations *all) {
    kw_unlock(&all->pin_lock);
}

void kw_generations_report(kw_generations *all, kw_stats *stats) {
    /* A stripe lock keeps the filter from being swapped, and is never held for long. */
    kw_lock(kw_stripe_lock(all->stripes, 0));
    const kw_filter *filter = all->current;
    if (filter != NULL) {
        stats->filter_ready = true;
        stats->filter_keys = all->keys;
        stats->filter_capacity = all->capacity;
        stats->filter_bytes = kw_filter_bytes(filter);
        stats->filter_age_seconds = kw_in_seconds(kw_clock_now(&all->setup->clock) - all->began);
        stats->expected_error_ratio = kw_filter_rate_at(filter, stats->filter_keys);
    }
    kw_unlock(kw_stripe_lock(all->stripes, 0));
}
