/* The gate: what may answer "absent" without asking anyone, and when it may be believed.
 *
 * Keys are spread over stripes. A stripe's lock makes the change step for a key atomic against a
 * flight storing its result; all the locks together make a swap or a reset atomic against both. */
#ifndef KW_GATE_GATE_H
#define KW_GATE_GATE_H

#include "base/setup.h"

#include <keyweir/filter.h>

#define KW_STRIPE_BITS 4
#define KW_STRIPE_COUNT (1U << KW_STRIPE_BITS)

/* What is known of the current filter. Unless it is whole, it only sorts the traffic. */
typedef enum kw_standing {
    KW_FILTER_NONE,
    KW_FILTER_SAVED,   /* from a file, and not yet brought up to date */
    KW_FILTER_DEMOTED, /* changes have been missed */
    KW_FILTER_WHOLE
} kw_standing;

typedef enum kw_verdict {
    KW_VERDICT_UNFILTERED, /* no filter was asked */
    KW_VERDICT_PASSED,     /* the key may exist */
    KW_VERDICT_SUSPECT,    /* not in a filter that may be out of date */
    KW_VERDICT_SHADOWED,   /* would have been rejected, but for shadow mode */
    KW_VERDICT_REJECTED    /* certainly not there */
} kw_verdict;

/* How whatever stands behind the gate hears of changes. */
typedef struct kw_gate_listener {
    void *context;
    /* Under the key's stripe lock. */
    void (*changed)(void *context, kw_key key);
    /* Under all the stripe locks: changes made more than `ago` before now may have been missed. */
    void (*reset)(void *context, kw_duration ago);
    /* Under no lock, after the follower has applied some changes. */
    void (*applied)(void *context);
} kw_gate_listener;

typedef struct kw_stripe {
    alignas(KW_CACHE_LINE) pthread_mutex_t lock;
    alignas(KW_CACHE_LINE) kw_keyset misses; /* a node's stamp is when it expires */
} kw_stripe;

/* A filter and what is known of its contents. */
typedef struct kw_generation {
    kw_filter *filter;
    uint64_t capacity;
    uint64_t keys;
    kw_instant began; /* its scan */
} kw_generation;

typedef struct kw_gate {
    /* Every lookup reads these, in this order. Each is stored only after what it vouches for. */
    _Atomic kw_instant feed_until;   /* when the last caught-up poll began, plus max_lag */
    _Atomic kw_instant filter_until; /* when the filter's scan began, plus max_filter_age */
    _Atomic kw_standing standing;
    _Atomic kw_mode mode;
    _Atomic(kw_filter *) filter;
    kw_setup *setup;
    kw_gate_listener listener;

    /* Written under all the stripe locks, so any one of them is enough for reading. */
    kw_filter *next;
    uint64_t capacity;
    _Atomic kw_instant began;
    _Atomic uint64_t resets;

    /* Of the current filter and of the next: keys in it, and deletes since its scan began. */
    alignas(KW_CACHE_LINE) _Atomic uint64_t keys;
    _Atomic uint64_t deletes;
    _Atomic uint64_t next_keys;
    _Atomic uint64_t next_deletes;
    atomic_bool worn; /* by deletes or growth, so that an early rebuild is due */

    kw_filter *stranded; /* retired when its readers could not be waited for, so kept until close */
    pthread_mutex_t next_lock; /* around every add to `next`, so that the scan needs no atomics */
    pthread_mutex_t keep_lock; /* the current filter is not freed while this is held */
    kw_monitor upkeep;         /* woken when a rebuild may have become due */
    kw_stripe stripes[KW_STRIPE_COUNT];
} kw_gate;

/* `gate` starts zeroed, and is destroyed whether or not this succeeds. */
kw_status kw_gate_init(kw_gate *gate, kw_setup *setup, kw_gate_listener listener, kw_error *error);
void kw_gate_destroy(kw_gate *gate);

static inline size_t kw_stripe_index(kw_key key) {
    return (size_t)(key.hash >> (64 - KW_STRIPE_BITS));
}

static inline kw_stripe *kw_gate_stripe(kw_gate *gate, kw_key key) {
    return &gate->stripes[kw_stripe_index(key)];
}

/* Whether every write that a lookup beginning now is owed has been applied. The reader looks at
 * the clock itself, so a stalled follower or a paused process fails safe. Ask this first: it
 * acquires the changes that it vouches for. */
static inline bool kw_gate_is_trusted(const kw_gate *gate) {
    const kw_instant feed = atomic_load_explicit(&gate->feed_until, memory_order_acquire);
    const kw_instant filter = atomic_load_explicit(&gate->filter_until, memory_order_acquire);
    return kw_clock_is_before(&gate->setup->clock, kw_min(feed, filter));
}

/* What a key that the filter lacks amounts to, or KW_VERDICT_UNFILTERED if it is not to be asked.
 * Call it after kw_gate_is_trusted and before kw_gate_read_begin. */
static inline kw_verdict kw_gate_verdict_if_lacking(const kw_gate *gate, bool trusted) {
    const kw_standing standing = atomic_load_explicit(&gate->standing, memory_order_acquire);
    const kw_mode mode = atomic_load_explicit(&gate->mode, memory_order_relaxed);
    if (trusted && standing == KW_FILTER_WHOLE && mode != KW_MODE_OFF) {
        return mode == KW_MODE_ENFORCE ? KW_VERDICT_REJECTED : KW_VERDICT_SHADOWED;
    }
    return standing != KW_FILTER_NONE && mode == KW_MODE_ENFORCE ? KW_VERDICT_SUSPECT
                                                                 : KW_VERDICT_UNFILTERED;
}

/* Between these two the filter that was returned is not freed. `own` is the thread's slot. */
static inline const kw_filter *kw_gate_read_begin(kw_gate *gate, kw_slot *own, uint64_t *ticket) {
    if (own != NULL) {
        *ticket = kw_read_begin(&gate->setup->slots, own);
    } else {
        kw_lock(&gate->stripes[0].lock);
    }
    return atomic_load(&gate->filter);
}

static inline void kw_gate_read_end(kw_gate *gate, kw_slot *own, uint64_t ticket) {
    if (own != NULL) {
        kw_read_end(own, ticket);
    } else {
        kw_unlock(&gate->stripes[0].lock);
    }
}

/* Only once the standing has been seen not to be KW_FILTER_NONE. */
static inline bool kw_gate_filter_passes(kw_gate *gate, kw_slot *own, kw_bytes key) {
    uint64_t ticket = 0;
    const kw_filter *filter = kw_gate_read_begin(gate, own, &ticket);
    const bool passes = kw_filter_may_contain(filter, key.data, key.length);
    kw_gate_read_end(gate, own, ticket);
    return passes;
}

/* The one step for every change, from kw_changed and from the feed alike. `key` is in any spelling.
 * If it cannot be spelled, everything is reset and the failure is returned. */
kw_status kw_gate_changed(kw_gate *gate, kw_bytes key, kw_change change, kw_error *error);

/* Any row may have changed: demotes the filter, cancels a rebuild, forgets the misses and tells the
 * listener. */
void kw_gate_reset(kw_gate *gate);

/* The feed has found its place, and knows of the changes in the last `history`. Like a reset, but
 * it spares a saved filter and what was cached within that span. */
void kw_gate_anchor(kw_gate *gate, kw_duration history);

/* A rebuild. Begin makes `next` visible to the change step, and returns the count of resets, which
 * has to be the same at the end. Commit and abandon each take over the next filter; commit returns
 * false, and abandons, if there was a reset. */
uint64_t kw_gate_next_begin(kw_gate *gate, kw_filter *next);
void kw_gate_next_add(kw_gate *gate, const uint64_t *prepared, size_t count);
bool kw_gate_next_commit(kw_gate *gate, const kw_generation *built, uint64_t resets);
void kw_gate_next_abandon(kw_gate *gate);

/* A saved filter: adopted before any thread runs, given the keys changed since it was saved, and
 * then either promoted or demoted. The last two do nothing if it has since lost its place. */
void kw_gate_saved_adopt(kw_gate *gate, const kw_generation *saved);
kw_status kw_gate_saved_add(kw_gate *gate, kw_bytes key, kw_change change, kw_error *error);
void kw_gate_saved_decide(kw_gate *gate, kw_standing standing);

/* The current filter, which is valid only while keep_lock is held. */
kw_standing kw_gate_current(kw_gate *gate, kw_generation *current);

#endif
