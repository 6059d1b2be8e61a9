/* One cached value. It is constant once it is in the index, and may be lent out for longer. */
#ifndef KW_MEMORY_ENTRY_H
#define KW_MEMORY_ENTRY_H

#include <keyweir/base.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#define KW_ENTRY_MOST_HITS 3

typedef struct kw_memory_entry kw_memory_entry;
struct kw_memory_entry {
    TAILQ_ENTRY(kw_memory_entry) queued; /* the eviction policy's */
    kw_memory_entry *next_in_bucket;
    uint64_t hash;
    kw_instant expiry;
    size_t value_length;
    uint32_t key_length;
    _Atomic uint32_t references; /* one for the index, and one for each loan */
    /* Raised by readers and lowered by eviction. Relaxed: a lost update only blurs the policy. */
    atomic_uchar hits;
    bool proven;           /* the eviction policy's: which queue it is in */
    unsigned char bytes[]; /* the key, the value, and a NUL */
};

static inline const unsigned char *kw_entry_value(const kw_memory_entry *entry) {
    return entry->bytes + entry->key_length;
}

/* What an entry with so many bytes of key and value takes, with malloc's header and rounding. */
static inline size_t kw_entry_cost_for(size_t length) {
    return (offsetof(kw_memory_entry, bytes) + length + 1 + sizeof(size_t) + 15) & ~(size_t)15;
}

static inline size_t kw_entry_cost(const kw_memory_entry *entry) {
    return kw_entry_cost_for(entry->key_length + entry->value_length);
}

/* Takes NULL. */
static inline void kw_memory_entry_release(void *held) {
    kw_memory_entry *entry = held;
    if (entry != NULL &&
        atomic_fetch_sub_explicit(&entry->references, 1, memory_order_acq_rel) == 1) {
        free(entry);
    }
}

static inline unsigned kw_entry_hits(const kw_memory_entry *entry) {
    return atomic_load_explicit(&entry->hits, memory_order_relaxed);
}

static inline void kw_entry_set_hits(kw_memory_entry *entry, unsigned hits) {
    atomic_store_explicit(&entry->hits, (unsigned char)hits, memory_order_relaxed);
}

#endif
