/* Reads take no lock that other reads need. Stores, which come only with a database
 * load, take turns under one lock, so that a single budget and eviction order cover all shards and
 * a value may be far larger than a shard's share. */
#include <keyweir/memory.h>

#include "eviction.h"
#include "index.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define DEFAULT_MAX_BYTES ((size_t)64 << 20)
#define LEAST_MAX_BYTES ((size_t)64 << 10)
/* A smaller value is copied: that is as quick, and its readers then share no counter. */
#define LEAST_LENT_BYTES 2048

typedef struct memory_cache {
    kw_index index;
    kw_cache interface;
    uint64_t seed;
    size_t max_bytes;
    size_t max_entry_bytes; /* of key and value, in an otherwise empty cache */
    kw_per_process write_lock;
    /* While a store or a remove is under way, one more than its process's generation. */
    _Atomic uint64_t writing;
    kw_eviction eviction;
} memory_cache;

/* A few milliseconds behind, which a TTL allows. */
static kw_instant coarse_now(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return KW_SECONDS(now.tv_sec) + now.tv_nsec;
}

static uint64_t hash_of(const memory_cache *cache, kw_bytes key) {
    return XXH3_64bits_withSeed(key.data, key.length, cache->seed);
}

/* A fork in the middle of a write leaves the child with a write that never ends. */
static bool is_torn(const memory_cache *cache) {
    const uint64_t writing = cache->writing;
    return writing != 0 && writing != kw_process_generation() + 1;
}

static kw_status refuse_torn(kw_error *error) {
    return kw_fail(error, KW_ERR_MISUSE,
                   "this memory cache was in use when the process forked: open one after the fork");
}

static void init_write_lock(void *lock) {
    (void)pthread_mutex_init(lock, NULL);
}

static pthread_mutex_t *write_lock_of(memory_cache *cache) {
    return kw_per_process_get(&cache->write_lock, sizeof(pthread_mutex_t), init_write_lock);
}

static kw_status begin_write(memory_cache *cache, kw_error *error) {
    if (is_torn(cache)) {
        return refuse_torn(error);
    }
    pthread_mutex_t *lock = write_lock_of(cache);
    if (lock == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the memory cache");
    }
    (void)pthread_mutex_lock(lock);
    cache->writing = kw_process_generation() + 1;
    return KW_OK;
}

static void end_write(memory_cache *cache) {
    atomic_store_explicit(&cache->writing, 0, memory_order_release);
    (void)pthread_mutex_unlock(kw_per_process_peek(&cache->write_lock));
}

/* `loan` may be NULL. Flattened, so that the hash is computed in line. */
__attribute__((flatten)) static kw_status lend_entry(void *context, kw_cache_request *request,
                                                     kw_loan *loan, kw_error *error) {
    memory_cache *cache = context;
    const uint64_t hash = hash_of(cache, request->key);
    const kw_shard *shard = kw_index_shard(&cache->index, hash);
    const kw_instant now = coarse_now();
    kw_lane *lane;
    for (uint64_t tries = 0; (lane = kw_index_read_begin(&cache->index, shard)) == NULL; tries++) {
        if (is_torn(cache)) {
            return refuse_torn(error);
        }
        kw_index_back_off(tries);
    }
    kw_status status = KW_ABSENT;
    kw_memory_entry *entry = kw_shard_find(shard, hash, request->key);
    if (entry != NULL && entry->expiry > now) {
        const unsigned hits = kw_entry_hits(entry);
        if (hits < KW_ENTRY_MOST_HITS) {
            kw_entry_set_hits(entry, hits + 1);
        }
        if (loan != NULL && entry->value_length >= LEAST_LENT_BYTES) {
            atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed);
            *loan = (kw_loan){
                {kw_entry_value(entry), entry->value_length}, kw_memory_entry_release, entry};
            status = KW_OK;
        } else {
            status = request->found(request, kw_entry_value(entry), entry->value_length);
        }
    }
    kw_index_read_end(lane);
    return status >= 0 ? status : kw_fail(error, status, "out of memory for a cached value");
}

static kw_status get_entry(void *context, kw_cache_request *request, kw_error *error) {
    return lend_entry(context, request, NULL, error);
}

static size_t used_bytes(const memory_cache *cache) {
    return sizeof *cache + cache->index.bucket_bytes + kw_eviction_bytes(&cache->eviction);
}

static void discard(memory_cache *cache, kw_memory_entry *entry) {
    kw_eviction_leave(&cache->eviction, entry);
    kw_index_remove(&cache->index, entry);
    kw_memory_entry_release(entry);
}

/* Evicts until `entry` fits. Whatever it replaces has already left the eviction queues. */
static void make_room(memory_cache *cache, const kw_memory_entry *entry, kw_instant now) {
    const kw_shard *shard = kw_index_shard(&cache->index, entry->hash);
    while (used_bytes(cache) + kw_entry_cost(entry) + kw_shard_growth(shard) > cache->max_bytes) {
        kw_memory_entry *victim = kw_eviction_choose(&cache->eviction, now);
        if (victim == NULL) {
            return;
        }
        discard(cache, victim);
    }
}

static void install(memory_cache *cache, kw_memory_entry *entry, kw_memory_entry *replaced,
                    kw_instant now) {
    if (replaced != NULL) {
        kw_eviction_leave(&cache->eviction, replaced);
    }
    make_room(cache, entry, now);
    kw_eviction_enter(&cache->eviction, entry, replaced);
    kw_index_insert(&cache->index, entry, replaced);
}

static void copy_bytes(unsigned char *destination, kw_bytes source) {
    if (source.length > 0) {
        memcpy(destination, source.data, source.length);
    }
}

static bool fits(const memory_cache *cache, const kw_cache_request *request) {
    return request->key.length <= UINT32_MAX && request->key.length <= cache->max_entry_bytes &&
           request->value.length <= cache->max_entry_bytes - request->key.length;
}

static kw_memory_entry *make_entry(const memory_cache *cache, const kw_cache_request *request,
                                   kw_instant now) {
    kw_memory_entry *entry =
        malloc(offsetof(kw_memory_entry, bytes) + request->key.length + request->value.length + 1);
    if (entry != NULL) {
        entry->hash = hash_of(cache, request->key);
        entry->expiry = kw_after(now, request->ttl);
        entry->key_length = (uint32_t)request->key.length;
        entry->value_length = request->value.length;
        copy_bytes(entry->bytes, request->key);
        copy_bytes(entry->bytes + entry->key_length, request->value);
        entry->bytes[entry->key_length + entry->value_length] = '\0';
        atomic_init(&entry->references, 1);
    }
    return entry;
}

/* Whether a store may go ahead. `current` is NULL if there is no live entry. */
typedef bool condition_fn(const kw_memory_entry *current, kw_bytes expected);

static bool is_vacant(const kw_memory_entry *current, kw_bytes expected) {
    (void)expected;
    return current == NULL;
}

static bool begins_as_expected(const kw_memory_entry *current, kw_bytes expected) {
    return current != NULL && current->value_length >= expected.length &&
           (expected.length == 0 ||
            memcmp(kw_entry_value(current), expected.data, expected.length) == 0);
}

static kw_status store_if(memory_cache *cache, condition_fn *condition,
                          const kw_cache_request *request, kw_error *error) {
    if (!fits(cache, request)) {
        return kw_fail(error, KW_ERR_INVALID,
                       "a value of %zu bytes does not fit a memory cache with max_bytes of %zu",
                       request->value.length, cache->max_bytes);
    }
    const kw_instant now = coarse_now();
    kw_memory_entry *entry = make_entry(cache, request, now);
    if (entry == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a cache entry");
    }
    const kw_status status = begin_write(cache, error);
    if (status != KW_OK) {
        free(entry);
        return status;
    }
    kw_memory_entry *current =
        kw_shard_find(kw_index_shard(&cache->index, entry->hash), entry->hash, request->key);
    const bool allowed =
        condition(current != NULL && current->expiry > now ? current : NULL, request->expected);
    if (allowed) {
        install(cache, entry, current, now);
    }
    end_write(cache);
    kw_memory_entry_release(allowed ? current : entry);
    return allowed ? KW_OK : KW_CONFLICT;
}

static kw_status remove_entry(void *context, kw_cache_request *request, kw_error *error) {
    memory_cache *cache = context;
    const uint64_t hash = hash_of(cache, request->key);
    const kw_status status = begin_write(cache, error);
    if (status != KW_OK) {
        return status;
    }
    kw_memory_entry *entry = kw_shard_find(kw_index_shard(&cache->index, hash), hash, request->key);
    if (entry != NULL) {
        /* A popular row is no less popular for having been updated. */
        if (entry->proven) {
            kw_eviction_remember(&cache->eviction, entry);
        }
        discard(cache, entry);
    }
    end_write(cache);
    return KW_OK;
}

static kw_status add_entry(void *context, kw_cache_request *request, kw_error *error) {
    return store_if(context, is_vacant, request, error);
}

static kw_status swap_entry(void *context, kw_cache_request *request, kw_error *error) {
    const kw_status status = store_if(context, begins_as_expected, request, error);
    if (status < 0) {
        /* What could not be replaced is a lease that others wait on, or an outdated value. */
        (void)remove_entry(context, request, NULL);
    }
    return status;
}

static void close_cache(void *context) {
    memory_cache *cache = context;
    if (is_torn(cache)) {
        return;
    }
    for (kw_memory_entry *entry; (entry = kw_eviction_choose(&cache->eviction, KW_FOREVER));) {
        discard(cache, entry);
    }
    kw_eviction_close(&cache->eviction);
    kw_per_process_free(&cache->write_lock);
    free(cache);
}

static memory_cache *make_cache(size_t max_bytes, uint64_t seed) {
    memory_cache *cache = aligned_alloc(_Alignof(memory_cache), sizeof *cache);
    if (cache == NULL) {
        return NULL;
    }
    *cache = (memory_cache){
        .interface = {.size = sizeof(kw_cache),
                      .context = cache,
                      .in_process = true,
                      .get = get_entry,
                      .add = add_entry,
                      .swap = swap_entry,
                      .remove = remove_entry,
                      .close = close_cache,
                      .lend = lend_entry},
        .seed = seed,
        .max_bytes = max_bytes,
    };
    if (write_lock_of(cache) == NULL || !kw_eviction_open(&cache->eviction, max_bytes)) {
        kw_per_process_free(&cache->write_lock);
        free(cache);
        return NULL;
    }
    kw_index_init(&cache->index);
    cache->max_entry_bytes = max_bytes - used_bytes(cache) - 2 * kw_entry_cost_for(0);
    return cache;
}

kw_status kw_memory_cache_open(kw_cache **cache, const kw_memory_options *options,
                               kw_error *error) {
    if (cache == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_memory_cache_open: cache is NULL");
    }
    *cache = NULL;
    kw_memory_options chosen = KW_MEMORY_OPTIONS_INIT;
    if (options != NULL) {
        const kw_status status =
            kw_options_copy(&chosen, sizeof chosen, options, "kw_memory_options", error);
        if (status != KW_OK) {
            return status;
        }
    }
    const size_t max_bytes = chosen.max_bytes != 0 ? chosen.max_bytes : DEFAULT_MAX_BYTES;
    if (max_bytes < LEAST_MAX_BYTES || max_bytes > PTRDIFF_MAX) {
        return kw_fail(error, KW_ERR_INVALID, "max_bytes is %zu, but must be from %zu to %td",
                       max_bytes, LEAST_MAX_BYTES, PTRDIFF_MAX);
    }
    uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) != 0) {
        return kw_fail(error, KW_ERR_IO, "no seed for the memory cache: %s", strerror(errno));
    }
    memory_cache *made = make_cache(max_bytes, seed);
    if (made == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the memory cache");
    }
    *cache = &made->interface;
    return KW_OK;
}
