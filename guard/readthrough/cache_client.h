/* Calls to the shared cache, each with its share of the caller's time, behind the breaker. */
#ifndef KW_READTHROUGH_CACHE_CLIENT_H
#define KW_READTHROUGH_CACHE_CLIENT_H

#include "readthrough/breaker.h"

typedef enum kw_operation { KW_OP_GET, KW_OP_ADD, KW_OP_SWAP, KW_OP_REMOVE } kw_operation;

typedef struct kw_client {
    kw_setup *setup;
    kw_breaker *breaker;
    _Atomic size_t largest_entry;
} kw_client;

/* The cache may hold entries of this size, so a get of many keys may need more time. */
static inline void kw_client_expect_size(kw_client *client, size_t bytes) {
    if (bytes > atomic_load_explicit(&client->largest_entry, memory_order_relaxed)) {
        atomic_store_explicit(&client->largest_entry, bytes, memory_order_relaxed);
    }
}

/* Sets the status of each request. A call to the cache gets cache_timeout, as much again for each
 * MiB that it moves, and never more than half of what is left until `deadline`. Failures count
 * towards the breaker, and while that is open all requests fail. */
void kw_client_call(kw_client *client, kw_operation operation, kw_cache_request *const *requests,
                    size_t count, kw_instant deadline);

/* The same for removes that are being tried again. Their failures do not count, or one dead server
 * of several would open the breaker on the others. */
void kw_client_retry_removes(kw_client *client, kw_cache_request *const *requests, size_t count,
                             kw_instant deadline);

/* Asks the cache once, and closes the breaker if it answers. */
void kw_client_probe(kw_client *client);

#endif
