/* Keys are spread over stripes. A stripe's lock makes the change step for a key atomic against a
 * flight that stores its result. All the locks together do the same for a swap or a reset. */
#ifndef KW_GATE_STRIPES_H
#define KW_GATE_STRIPES_H

#include "base/key.h"

#define KW_STRIPE_BITS 4
#define KW_STRIPE_COUNT (1U << KW_STRIPE_BITS)

typedef struct kw_stripes {
    struct {
        alignas(KW_CACHE_LINE) pthread_mutex_t lock;
    } each[KW_STRIPE_COUNT];
} kw_stripes;

static inline size_t kw_stripe_index(kw_key key) {
    return (size_t)(key.hash >> (64 - KW_STRIPE_BITS));
}

static inline pthread_mutex_t *kw_stripe_lock(kw_stripes *stripes, size_t index) {
    return &stripes->each[index].lock;
}

/* Applies kw_mutex_init, kw_lock or kw_unlock to every lock, in ascending order. */
static inline void kw_stripes_each(kw_stripes *stripes, void (*action)(pthread_mutex_t *lock)) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        action(kw_stripe_lock(stripes, i));
    }
}

#endif
