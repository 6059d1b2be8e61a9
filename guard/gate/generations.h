/* The filter in use and the one being made: adding to both, swapping, and freeing the old one. */
#ifndef KW_GATE_GENERATIONS_H
#define KW_GATE_GENERATIONS_H

#include "gate/stripes.h"
#include "gate/trust.h"

#include <keyweir/filter.h>

/* A filter and what is known of its contents. */
typedef struct kw_generation_info {
    kw_filter *filter;
    uint64_t capacity;
    uint64_t keys;
    kw_instant began; /* its scan */
} kw_generation_info;

typedef struct kw_generations {
    _Atomic(kw_filter *) current;
    kw_setup *setup;
    kw_stripes *stripes;
    kw_trust *trust;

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
    atomic_bool needs_rebuild; /* because of deletes or growth */

    kw_filter *stranded; /* retired when its readers could not be waited for, so kept until close */
    pthread_mutex_t next_lock; /* around every add to `next`, so that the scan needs no atomics */
    pthread_mutex_t pin_lock;  /* no filter is freed while this is held */
} kw_generations;

void kw_generations_init(kw_generations *all, kw_setup *setup, kw_stripes *stripes,
                         kw_trust *trust);
void kw_generations_destroy(kw_generations *all);

/* Between these two the filter that was returned is not freed. `own` is the thread's record. */
static inline const kw_filter *kw_generations_read_begin(kw_generations *all, kw_record *own,
                                                         uint64_t *ticket) {
    if (own != NULL) {
        *ticket = kw_read_begin(&all->setup->records, own);
    } else {
        kw_lock(kw_stripe_lock(all->stripes, 0));
    }
    return atomic_load(&all->current);
}

static inline void kw_generations_read_end(kw_generations *all, kw_record *own, uint64_t ticket) {
    if (own != NULL) {
        kw_read_end(own, ticket);
    } else {
        kw_unlock(kw_stripe_lock(all->stripes, 0));
    }
}

/* Under the key's stripe lock. Returns whether this is the change that calls for a rebuild. */
bool kw_generations_add(kw_generations *all, kw_bytes key, kw_change change);

static inline bool kw_generations_need_rebuild(const kw_generations *all) {
    return all->needs_rebuild;
}

static inline kw_instant kw_generations_began(const kw_generations *all) {
    return all->began;
}

/* Under all the stripe locks: changes were missed, so neither filter is complete. */
void kw_generations_reset(kw_generations *all);

static inline uint64_t kw_generations_resets(const kw_generations *all) {
    return atomic_load_explicit(&all->resets, memory_order_relaxed);
}

/* A rebuild. Begin makes `next` visible to the change step, and returns the count of resets, which
 * has to be the same at the end. Commit and abandon each take over the next filter; commit returns
 * false, and abandons, if there was a reset. */
uint64_t kw_generations_begin(kw_generations *all, kw_filter *next);
void kw_generations_add_scanned(kw_generations *all, const uint64_t *prepared, size_t count);
bool kw_generations_commit(kw_generations *all, const kw_generation_info *built, uint64_t resets);
void kw_generations_abandon(kw_generations *all);

/* Before any thread runs: takes over a filter from a file. */
void kw_generations_start_from(kw_generations *all, const kw_generation_info *saved);

/* Describes the current filter, whose pointer is valid only between pin and unpin. */
kw_filter_state kw_generations_describe(kw_generations *all, kw_generation_info *current);
void kw_generations_pin(kw_generations *all);
void kw_generations_unpin(kw_generations *all);

void kw_generations_report(kw_generations *all, kw_stats *stats);

#endif
