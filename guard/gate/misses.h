/* Remembered misses: keys that passed the filter and turned out to have no row. They stay in the
 * process, where junk cannot evict real values and no cache fault can hide a row. */
#ifndef KW_GATE_MISSES_H
#define KW_GATE_MISSES_H

#include "gate/gate.h"

/* These two need the key's stripe lock. `asked` is a time before the source was read. Without
 * memory, nothing is remembered. */
void kw_misses_remember(kw_gate *gate, kw_key key, kw_instant asked);
bool kw_misses_hold_locked(kw_gate *gate, kw_key key);

/* Most keys that get here exist, and are told apart without the lock. */
static inline bool kw_misses_hold(kw_gate *gate, kw_key key) {
    kw_stripe *stripe = kw_gate_stripe(gate, key);
    if (!kw_keyset_may_hold(&stripe->misses, key.hash)) {
        return false;
    }
    kw_lock(&stripe->lock);
    const bool held = kw_misses_hold_locked(gate, key);
    kw_unlock(&stripe->lock);
    return held;
}

uint64_t kw_misses_count(kw_gate *gate);

#endif
