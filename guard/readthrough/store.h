/* The cache as the guard uses it: its keys, which entries count, the dirty set and the breaker. */
#ifndef KW_READTHROUGH_STORE_H
#define KW_READTHROUGH_STORE_H

#include "base/key.h"
#include "base/pending.h"
#include "base/setup.h"
#include "readthrough/entry.h"

/* "kw:NAME:SCHEMA_VERSION:", rounded up. */
#define KW_PREFIX_BYTES 80
#define KW_CACHE_KEY_BYTES (KW_PREFIX_BYTES + KW_MAX_KEY_BYTES + 1)

#define KW_BREAKER_FAILURES 5

/* What a cache holds for a key. */
typedef enum kw_holding {
    KW_HOLDS_UNKNOWN, /* it was not asked, or failed: the lookup stays away from it */
    KW_HOLDS_NOTHING,
    KW_HOLDS_VALUE,
    KW_HOLDS_AGING_VALUE, /* still good, and due for a refresh */
    KW_HOLDS_EXPIRED_VALUE,
    KW_HOLDS_NULL_MARKER,
    KW_HOLDS_INVALIDATED, /* an entry of ours that no longer counts */
    KW_HOLDS_LEASE,
    KW_HOLDS_FOREIGN
} kw_holding;

typedef enum kw_operation { KW_OP_GET, KW_OP_ADD, KW_OP_SWAP, KW_OP_REMOVE } kw_operation;

typedef struct kw_store {
    kw_setup *setup;
    char prefix[KW_PREFIX_BYTES];
    size_t prefix_length;
    /* An entry counts if it is stamped at or after the floor, or was written by this guard in the
     * current era, which needs no allowance for other hosts' clocks. */
    _Atomic int64_t floor;
    _Atomic uint64_t era;
    _Atomic uint32_t failures; /* in a row; the breaker is open from KW_BREAKER_FAILURES */

    alignas(KW_CACHE_LINE) kw_pending dirty; /* cache keys, under their canonical key's hash */
    _Atomic uint64_t serials;
    _Atomic kw_instant probe_at; /* while the breaker is open */
    kw_monitor upkeep;           /* woken when there is background work; guards the rest */
    kw_error error;
    kw_instant partly_up_until; /* failures and successes were mixed just now */
} kw_store;

/* `store` starts zeroed, and is destroyed whether or not this succeeds. */
kw_status kw_store_init(kw_store *store, kw_setup *setup, kw_error *error);
void kw_store_destroy(kw_store *store);

static inline bool kw_store_exists(const kw_store *store) {
    return store->setup->options.cache != NULL;
}

static inline bool kw_store_breaker_is_open(const kw_store *store) {
    return atomic_load_explicit(&store->failures, memory_order_relaxed) >= KW_BREAKER_FAILURES;
}

/* Writes the cache key of `key`, and a NUL, into `room`: KW_PREFIX_BYTES more than the key's. */
static inline kw_key kw_store_key(const kw_store *store, kw_key key, char *room) {
    memcpy(room, store->prefix, KW_PREFIX_BYTES);
    kw_bytes_copy(room + store->prefix_length, key.bytes);
    const size_t length = store->prefix_length + key.bytes.length;
    room[length] = '\0';
    return (kw_key){{room, length}, key.hash};
}

/* Ask before reading the cache: a key is clean only once its old entry is gone. */
static inline bool kw_store_is_dirty(kw_store *store, kw_key cache_key) {
    return kw_keyset_may_hold(&store->dirty.table, cache_key.hash) &&
           kw_pending_holds(&store->dirty, cache_key);
}

/* If the dirty set has no room for the key, distrusts every entry instead. */
void kw_store_mark_dirty(kw_store *store, kw_key cache_key);

/* Entries loaded more than `ago` before now stop counting. */
void kw_store_distrust(kw_store *store, kw_duration ago);

/* A unique header, stamped now. Make it before the load whose result it is to carry. */
kw_header kw_store_header(kw_store *store, kw_entry_kind kind);

kw_holding kw_store_judge(const kw_store *store, const kw_entry *entry, kw_header *header);

/* Sets the status of each request, giving the cache no more than cache_timeout and half of what is
 * left until `deadline`. Failures count towards the breaker, and while it is open all fail. */
void kw_store_call(kw_store *store, kw_operation operation, kw_cache_request *const *requests,
                   size_t count, kw_instant deadline);

/* Removes the parcel's entries, and returns how many of its keys that made clean. */
size_t kw_store_clean(kw_store *store, const kw_key_batch *parcel, kw_instant deadline,
                      bool in_background);

/* Asks the cache once, and closes the breaker if it answers. */
void kw_store_probe(kw_store *store);

void kw_store_report(kw_store *store, kw_stats *stats);

#endif
