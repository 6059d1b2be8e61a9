/* Finds entries by key: a chained hash table in shards.
 *
 * A reader holds the lock of one shard. There is one writer at a time, which may search without a
 * lock; kw_index_insert and kw_index_remove lock the shard that they change. */
#ifndef KW_MEMORY_INDEX_H
#define KW_MEMORY_INDEX_H

#include "entry.h"

#include <string.h>

#define KW_SHARD_BITS 6
#define KW_SHARD_COUNT (1 << KW_SHARD_BITS)
#define KW_SHARD_OWN_BUCKETS 4

/* One cache line. */
typedef struct kw_shard {
    _Alignas(64) atomic_bool locked;
    size_t entry_count;
    size_t bucket_count; /* a power of two */
    kw_memory_entry **buckets;
    kw_memory_entry *own_buckets[KW_SHARD_OWN_BUCKETS]; /* so that an insert cannot fail */
} kw_shard;

typedef struct kw_index {
    kw_shard shards[KW_SHARD_COUNT];
    size_t bucket_bytes; /* on the heap; none once the index is empty */
} kw_index;

/* For zeroed memory. An index without entries needs no closing. */
void kw_index_init(kw_index *index);

/* Puts `entry` in, and takes `replaced` out unless it is NULL, as one step. */
void kw_index_insert(kw_index *index, kw_memory_entry *entry, const kw_memory_entry *replaced);
/* Once it returns, no reader has the entry. */
void kw_index_remove(kw_index *index, const kw_memory_entry *entry);

/* By how much bucket_bytes may grow if an entry is added to `shard`. */
size_t kw_shard_growth(const kw_shard *shard);

void kw_shard_lock_contended(kw_shard *shard);

static inline kw_shard *kw_index_shard(kw_index *index, uint64_t hash) {
    return &index->shards[hash >> (64 - KW_SHARD_BITS)];
}

/* Not a mutex, because this unlocks with a plain store, which halves the cost. */
static inline void kw_shard_lock(kw_shard *shard) {
    if (atomic_exchange_explicit(&shard->locked, true, memory_order_acquire)) {
        kw_shard_lock_contended(shard);
    }
}

static inline void kw_shard_unlock(kw_shard *shard) {
    atomic_store_explicit(&shard->locked, false, memory_order_release);
}

static inline kw_memory_entry **kw_shard_bucket(const kw_shard *shard, uint64_t hash) {
    return &shard->buckets[hash & (shard->bucket_count - 1)];
}

static inline kw_memory_entry *kw_shard_find(const kw_shard *shard, uint64_t hash, kw_bytes key) {
    kw_memory_entry *entry = *kw_shard_bucket(shard, hash);
    while (entry != NULL && (entry->hash != hash || entry->key_length != key.length ||
                             (key.length > 0 && memcmp(entry->bytes, key.data, key.length) != 0))) {
        entry = entry->next_in_bucket;
    }
    return entry;
}

#endif
