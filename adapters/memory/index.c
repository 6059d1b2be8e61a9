#include "index.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define SPINS 256
#define YIELDS 16
#define NAP_NANOSECONDS 50000
/* A shard halves its buckets when it has more than this many for each entry. */
#define SPARSEST 8

void kw_index_init(kw_index *index) {
    for (size_t i = 0; i < KW_SHARD_COUNT; i++) {
        index->shards[i].buckets = index->shards[i].own_buckets;
        index->shards[i].bucket_count = KW_SHARD_OWN_BUCKETS;
    }
}

_Thread_local unsigned kw_own_lane;

void kw_index_back_off(uint64_t tries) {
    if (tries >= SPINS + YIELDS) {
        /* Yielding does not let a thread of lower priority run. */
        (void)nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    } else if (tries >= SPINS) {
        (void)sched_yield();
    }
}

static void close_shard(kw_index *index, kw_shard *shard) {
    const uint64_t mark = kw_lane_mark(index, shard);
    atomic_store(&shard->closed, true);
    for (size_t i = 0; i < KW_LANE_COUNT; i++) {
        for (uint64_t tries = 0; atomic_load(&index->lanes[i].reading) == mark; tries++) {
            kw_index_back_off(tries);
        }
    }
}

static void open_shard(kw_shard *shard) {
    atomic_store_explicit(&shard->closed, false, memory_order_release);
}

static size_t heap_bytes(size_t bucket_count) {
    return bucket_count > KW_SHARD_OWN_BUCKETS ? bucket_count * sizeof(void *) : 0;
}

static bool is_crowded(const kw_shard *shard) {
    return shard->entry_count >= shard->bucket_count;
}

size_t kw_shard_growth(const kw_shard *shard) {
    return is_crowded(shard) ? heap_bytes(2 * shard->bucket_count) - heap_bytes(shard->bucket_count)
                             : 0;
}

static void link_entry(kw_shard *shard, kw_memory_entry *entry) {
    kw_memory_entry **bucket = kw_shard_bucket(shard, entry->hash);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static void unlink_entry(kw_shard *shard, const kw_memory_entry *entry) {
    kw_memory_entry **link = kw_shard_bucket(shard, entry->hash);
    while (*link != entry) {
        link = &(*link)->next_in_bucket;
    }
    *link = entry->next_in_bucket;
}

/* Without memory the shard stays as it is, which only makes it slower. */
static void resize(kw_index *index, kw_shard *shard, size_t bucket_count) {
    kw_memory_entry **buckets =
        heap_bytes(bucket_count) > 0 ? calloc(1, heap_bytes(bucket_count)) : shard->own_buckets;
    if (buckets == NULL) {
        return;
    }
    kw_memory_entry **old = shard->buckets;
    const size_t old_count = shard->bucket_count;
    close_shard(index, shard);
    shard->buckets = buckets;
    shard->bucket_count = bucket_count;
    for (size_t i = 0; i < old_count; i++) {
        while (old[i] != NULL) {
            kw_memory_entry *entry = old[i];
            old[i] = entry->next_in_bucket;
            link_entry(shard, entry);
        }
    }
    open_shard(shard);
    index->bucket_bytes = index->bucket_bytes - heap_bytes(old_count) + heap_bytes(bucket_count);
    if (old != shard->own_buckets) {
        free(old);
    }
}

void kw_index_insert(kw_index *index, kw_memory_entry *entry, const kw_memory_entry *replaced) {
    kw_shard *shard = kw_index_shard(index, entry->hash);
    if (replaced == NULL && is_crowded(shard)) {
        resize(index, shard, 2 * shard->bucket_count);
    }
    close_shard(index, shard);
    if (replaced != NULL) {
        unlink_entry(shard, replaced);
    } else {
        shard->entry_count++;
    }
    link_entry(shard, entry);
    open_shard(shard);
}

void kw_index_remove(kw_index *index, const kw_memory_entry *entry) {
    kw_shard *shard = kw_index_shard(index, entry->hash);
    close_shard(index, shard);
    unlink_entry(shard, entry);
    shard->entry_count--;
    open_shard(shard);
    if (shard->bucket_count > KW_SHARD_OWN_BUCKETS &&
        shard->bucket_count > SPARSEST * shard->entry_count) {
        resize(index, shard,
               shard->entry_count <= 1 ? KW_SHARD_OWN_BUCKETS : shard->bucket_count / 2);
    }
}
