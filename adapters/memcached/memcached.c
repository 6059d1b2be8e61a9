/* Places each request on its server, and runs it there. A key never moves to another server when
 * its own is down: that one would come back with entries that missed their removes. */
#include <keyweir/memcached.h>

#include "items.h"
#include "server.h"

#include <stdlib.h>

typedef struct memcached_cache {
    kw_cache interface;
    memcached_st *ring; /* never connected, and only read after open */
    kw_timekeeper keeper;
    size_t server_count;
    kw_memcached_server servers[]; /* in the ring's order */
} memcached_cache;

static kw_status out_of_memory(kw_error *error, const char *purpose) {
    return kw_fail(error, KW_ERR_MEMORY, "memcached: out of memory for %s", purpose);
}

static void prepare(const memcached_cache *cache, kw_item *item, kw_cache_request *request) {
    kw_item_init(item, request);
    item->server = memcached_generate_hash(cache->ring, item->name.text, item->name.length);
}

static kw_status report(const kw_error *failure, kw_error *error) {
    return failure->status == KW_OK ? KW_OK
                                    : kw_fail(error, failure->status, "%s", failure->message);
}

static kw_status run(memcached_cache *cache, kw_item_command *command, kw_cache_request *request,
                     kw_error *error) {
    kw_item item;
    prepare(cache, &item, request);
    return kw_memcached_write(&cache->servers[item.server], command, &item, error);
}

static kw_status get_entry(void *context, kw_cache_request *request, kw_error *error) {
    memcached_cache *const cache = context;
    kw_item item;
    prepare(cache, &item, request);
    kw_memcached_read read = {
        .server = &cache->servers[item.server], .items = &item, .count = 1, .wants_values = true};
    kw_memcached_read_begin(&read, error);
    kw_memcached_read_end(&read, error);
    return request->status;
}

static kw_status add_entry(void *context, kw_cache_request *request, kw_error *error) {
    return run(context, kw_item_add, request, error);
}

static kw_status remove_entry(void *context, kw_cache_request *request, kw_error *error) {
    return run(context, kw_item_remove, request, error);
}

static kw_status swap_entry(void *context, kw_cache_request *request, kw_error *error) {
    const kw_status status = run(context, kw_item_swap, request, error);
    if (status < 0 && status != KW_ERR_TIMEOUT) {
        /* A cas that the server refuses, as for its size, leaves the lease or the old value. */
        (void)remove_entry(context, request, NULL);
    }
    return status;
}

static int compare_by_server(const void *left, const void *right) {
    const uint32_t a = ((const kw_item *)left)->server;
    const uint32_t b = ((const kw_item *)right)->server;
    return (a > b) - (a < b);
}

/* Fills `items`, and gives each server's read its run of them. */
static void divide(memcached_cache *cache, kw_cache_request *const *requests, size_t count,
                   kw_item *items, kw_memcached_read *reads) {
    for (size_t i = 0; i < count; i++) {
        prepare(cache, &items[i], requests[i]);
        reads[items[i].server].count++;
    }
    if (cache->server_count > 1) {
        qsort(items, count, sizeof *items, compare_by_server);
    }
    for (size_t i = 0; i < cache->server_count; i++) {
        reads[i].server = &cache->servers[i];
        reads[i].items = items;
        items += reads[i].count;
    }
}

/* Asks every server before it waits for any. `failure` gets the last one, if there is any. */
static void fetch_many(memcached_cache *cache, kw_cache_request *const *requests, size_t count,
                       bool wants_values, kw_error *failure) {
    kw_item *items = reallocarray(NULL, count, sizeof *items);
    kw_memcached_read *reads = calloc(cache->server_count, sizeof *reads);
    if (items != NULL && reads != NULL) {
        divide(cache, requests, count, items, reads);
        for (size_t i = 0; i < cache->server_count; i++) {
            reads[i].wants_values = wants_values;
            if (reads[i].count > 0) {
                kw_memcached_read_begin(&reads[i], failure);
            }
        }
        for (size_t i = 0; i < cache->server_count; i++) {
            if (reads[i].count > 0) {
                kw_memcached_read_end(&reads[i], failure);
            }
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            requests[i]->status = out_of_memory(failure, "a batch");
        }
    }
    free(reads);
    free(items);
}

static kw_status get_many(void *context, kw_cache_request *const *requests, size_t count,
                          kw_error *error) {
    kw_error failure = {.status = KW_OK};
    fetch_many(context, requests, count, true, &failure);
    return report(&failure, error);
}

/* libmemcached cannot pipeline deletes and still show their answers. But most keys of a large
 * change are not cached, and one fetch shows which. */
static kw_status remove_many(void *context, kw_cache_request *const *requests, size_t count,
                             kw_error *error) {
    kw_error failure = {.status = KW_OK};
    fetch_many(context, requests, count, false, &failure);
    for (size_t i = 0; i < count; i++) {
        if (requests[i]->status == KW_OK) {
            requests[i]->status = remove_entry(context, requests[i], &failure);
        } else if (requests[i]->status == KW_ABSENT) {
            requests[i]->status = KW_OK;
        }
    }
    return report(&failure, error);
}

static void close_cache(void *context) {
    memcached_cache *cache = context;
    for (size_t i = 0; i < cache->server_count; i++) {
        kw_memcached_server_close(&cache->servers[i]);
    }
    kw_timekeeper_stop(&cache->keeper);
    memcached_free(cache->ring);
    free(cache);
}

/* Ketama, which depends on the servers' names and not on their order. */
static memcached_st *make_ring(const kw_memcached_url *url) {
    memcached_st *ring = memcached_create(NULL);
    bool made = ring != NULL &&
                memcached_behavior_set_key_hash(ring, MEMCACHED_HASH_MD5) == MEMCACHED_SUCCESS &&
                memcached_behavior_set(ring, MEMCACHED_BEHAVIOR_KETAMA, 1) == MEMCACHED_SUCCESS;
    for (size_t i = 0; made && i < url->count; i++) {
        char name[KW_MEMCACHED_NAME_SIZE];
        made = memcached_server_add(ring, kw_memcached_name(name, &url->addresses[i]),
                                    url->addresses[i].port) == MEMCACHED_SUCCESS;
    }
    if (!made) {
        memcached_free(ring);
        return NULL;
    }
    return ring;
}

static kw_status open_parts(memcached_cache *cache, const kw_memcached_url *url,
                            const kw_memcached_options *options, kw_error *error) {
    cache->ring = make_ring(url);
    if (cache->ring == NULL) {
        return out_of_memory(error, "the hash ring");
    }
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < url->count; i++) {
        cache->server_count++;
        status = kw_memcached_server_open(&cache->servers[i], &url->addresses[i], &cache->keeper,
                                          options, error);
    }
    return status;
}

kw_status kw_memcached_cache_open(kw_cache **cache, const kw_memcached_options *options,
                                  kw_error *error) {
    if (cache == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_memcached_cache_open: cache is NULL");
    }
    *cache = NULL;
    kw_memcached_options chosen;
    kw_memcached_url url;
    kw_status status =
        kw_options_copy(&chosen, sizeof chosen, options, "kw_memcached_options", error);
    if (status == KW_OK) {
        status = kw_memcached_url_parse(&url, chosen.url, error);
    }
    if (status != KW_OK) {
        return status;
    }
    memcached_cache *made = calloc(1, sizeof *made + url.count * sizeof made->servers[0]);
    if (made == NULL) {
        return out_of_memory(error, "the cache");
    }
    status = open_parts(made, &url, &chosen, error);
    if (status != KW_OK) {
        close_cache(made);
        return status;
    }
    made->interface = (kw_cache){.size = sizeof(kw_cache),
                                 .context = made,
                                 .get = get_entry,
                                 .add = add_entry,
                                 .swap = swap_entry,
                                 .remove = remove_entry,
                                 .get_many = get_many,
                                 .remove_many = remove_many,
                                 .close = close_cache};
    *cache = &made->interface;
    return KW_OK;
}
