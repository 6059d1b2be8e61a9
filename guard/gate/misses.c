#include "gate/misses.h"

/* All have the same TTL, so the oldest is the first to expire as well as the one to evict. */
static void drop_expired(kw_table *misses, kw_instant now) {
    for (kw_node *oldest; (oldest = kw_table_oldest(misses)) != NULL && oldest->stamp <= now;) {
        kw_table_delete(misses, oldest);
    }
}

void kw_misses_remember(kw_gate *gate, kw_key key, kw_instant asked) {
    kw_table *misses = &kw_gate_stripe(gate, key)->misses;
    drop_expired(misses, asked);
    kw_node *node = kw_table_find(misses, key);
    if (node == NULL) {
        while (!kw_table_has_room(misses, key) && kw_table_oldest(misses) != NULL) {
            kw_table_delete(misses, kw_table_oldest(misses));
        }
        node = kw_table_copy_in(misses, key);
    }
    if (node != NULL) {
        node->stamp = asked + gate->setup->options.miss_ttl;
        kw_table_make_newest(misses, node);
    }
}

bool kw_misses_hold_locked(kw_gate *gate, kw_key key) {
    const kw_node *node = kw_table_find(&kw_gate_stripe(gate, key)->misses, key);
    return node != NULL && kw_clock_is_before(&gate->setup->clock, node->stamp);
}

uint64_t kw_misses_count(kw_gate *gate) {
    const kw_instant now = kw_clock_now(&gate->setup->clock);
    uint64_t count = 0;
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_stripe *stripe = &gate->stripes[i];
        kw_lock(&stripe->lock);
        drop_expired(&stripe->misses, now);
        count += stripe->misses.count;
        kw_unlock(&stripe->lock);
    }
    return count;
}
