#include "gate/misses.h"

/* All have the same TTL, so the oldest is the first to expire as well as the one to evict. */
static void drop_expired(kw_keyset *misses, kw_instant now) {
    for (kw_node *oldest; (oldest = kw_keyset_oldest(misses)) != NULL && oldest->stamp <= now;) {
        kw_keyset_delete(misses, oldest);
    }
}

void kw_misses_remember(kw_gate *gate, kw_key key, kw_instant asked) {
    kw_keyset *misses = &kw_gate_stripe(gate, key)->misses;
    drop_expired(misses, asked);
    kw_node *node = kw_keyset_find(misses, key);
    if (node == NULL) {
        while (!kw_keyset_has_room(misses, key) && kw_keyset_oldest(misses) != NULL) {
            kw_keyset_delete(misses, kw_keyset_oldest(misses));
        }
        node = kw_keyset_copy_in(misses, key);
    }
    if (node != NULL) {
        node->stamp = asked + gate->setup->options.miss_ttl;
        kw_keyset_make_newest(misses, node);
    }
}

bool kw_misses_hold_locked(kw_gate *gate, kw_key key) {
    const kw_node *node = kw_keyset_find(&kw_gate_stripe(gate, key)->misses, key);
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
