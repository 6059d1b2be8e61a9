/* Finds entries by key: a chained hash table in shards.
 *
 * Readers of one key must not write to the same cache line, or two threads would be slower than
 * one. So a reader does not lock its shard: it names the shard in a lane, which it usually has to
 * itself. A writer closes the shard, and waits until no lane names it. There is one writer at a
 * time, which may search without either. */
#ifndef KW_MEMORY_INDEX_H
#define KW_MEMORY_INDEX_H

#include "entry.h"

#include "common/process.h"

#include <string.h>

#define KW_SHARD_BITS 6
#define KW_SHARD_COUNT (1 << KW_SHARD_BITS)
#define KW_SHARD_OWN_BUCKETS 4
#define KW_LANE_COUNT 64

/* One cache line. */
typedef struct kw_shard {
    _Alignas(64) atomic_bool closed;
    size_t entry_count;
    size_t bucket_count; /* a power of two */
    kw_memory_entry **buckets;
    kw_memory_entry *own_buckets[KW_SHARD_OWN_BUCKETS]; /* so that an insert cannot fail */
} kw_shard;

typedef struct kw_lane {
    _Alignas(64) _Atomic uint64_t reading; /* a kw_lane_mark, or 0 */
} kw_lane;

typedef struct kw_index {
    kw_shard shards[KW_SHARD_COUNT];
    kw_lane lanes[KW_LANE_COUNT];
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

/* The lane that this thread last found free. */
extern _Thread_local unsigned kw_own_lane
    __attribute__((visibility("hidden"), tls_model("initial-exec")));

/* After kw_index_read_begin has failed so many times in a row. */
void kw_index_back_off(uint64_t tries);

static inline kw_shard *kw_index_shard(kw_index *index, uint64_t hash) {
    return &index->shards[hash >> (64 - KW_SHARD_BITS)];
}

/* It names the process too, so that a forked child does not wait for its parent's threads. */
static inline uint64_t kw_lane_mark(const kw_index *index, const kw_shard *shard) {
    return kw_process_generation() << (KW_SHARD_BITS + 1) | KW_SHARD_COUNT |
           (uint64_t)(shard - index->shards);
}

static inline void kw_index_read_end(kw_lane *lane) {
    atomic_store_explicit(&lane->reading, 0, memory_order_release);
}

/* NULL if the lane was taken or the shard is closed. The reader and the writer each store and then
 * load, in one order for all threads, so at least one of them sees the other. */
static inline kw_lane *kw_index_read_begin(kw_index *index, const kw_shard *shard) {
    kw_lane *lane = &index->lanes[kw_own_lane];
    uint64_t vacant = 0;
    if (!atomic_compare_exchange_strong(&lane->reading, &vacant, kw_lane_mark(index, shard))) {
        kw_own_lane = (kw_own_lane + 3) % KW_LANE_COUNT; /* lines are fetched in pairs */
        return NULL;
    }
    if (atomic_load(&shard->closed)) {
        kw_index_read_end(lane);
        return NULL;
    }
    return lane;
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
