/* Places each request on its server, and runs it there. A key never moves to another server when
 * its own is down: that one would come back with entries that missed their removes. */
#include <keyweir/memcached.h>

#include "items.h"
#include "server.h"

#include <stdlib.h>

typedef struct memcached_cache {
    kw_cache interface;
    memcached_st *ring; /* never connected, and only read after open */
    kw_timekeeper *keeper;
    size_t server_count;
    kw_memcached_server servers[]; /* in the ring's order */
} memcached_cache;

typedef memcached_return_t command_fn(memcached_st *client, kw_item *item);

static kw_status out_of_memory(kw_error *error, const char *purpose) {
    return kw_fail(error, KW_ERR_MEMORY, "memcached: out of memory for %s", purpose);
}

static void prepare(const memcached_cache *cache, kw_item *item, kw_cache_request *request) {
    kw_item_init(item, request);
    item->server = memcached_generate_hash(cache->ring, item->name, item->name_length);
}

static kw_status run(memcached_cache *cache, command_fn *command, kw_cache_request *request,
                     kw_error *error) {
    kw_item item;
    prepare(cache, &item, request);
    kw_memcached_session session;
    kw_status status =
        kw_memcached_begin(&session, &cache->servers[item.server], request->deadline, error);
    if (status == KW_OK) {
        status = kw_memcached_end(&session, command(session.watch.client, &item), error);
    }
    if (status != KW_OK) {
        return status;
    }
    return item.status == KW_ERR_MEMORY ? out_of_memory(error, "a value") : item.status;
}

static kw_status get_entry(void *context, kw_cache_request *request, kw_error *error) {
    return run(context, kw_item_get, request, error);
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

/* The part of a batch that goes to one server. */
typedef struct share {
    kw_item *items;
    size_t count;
    kw_status status;
    kw_memcached_session session;
    memcached_return_t asked;
} share;

static int compare_by_server(const void *left, const void *right) {
    const uint32_t a = ((const kw_item *)left)->server;
    const uint32_t b = ((const kw_item *)right)->server;
    return (a > b) - (a < b);
}

/* Fills `items`, and gives each server's share its run of them. */
static void divide(const memcached_cache *cache, kw_cache_request *const *requests, size_t count,
                   kw_item *items, share *shares) {
    for (size_t i = 0; i < count; i++) {
        prepare(cache, &items[i], requests[i]);
        shares[items[i].server].count++;
    }
    if (cache->server_count > 1) {
        qsort(items, count, sizeof *items, compare_by_server);
    }
    for (size_t i = 0; i < cache->server_count; i++) {
        shares[i].items = items;
        items += shares[i].count;
    }
}

static void ask(share *part, kw_memcached_server *server, kw_error *error) {
    part->status =
        kw_memcached_begin(&part->session, server, part->items->request->deadline, error);
    if (part->status == KW_OK) {
        part->asked = kw_items_ask(part->session.watch.client, part->items, part->count);
    }
}

static void receive(share *part, kw_item_reader *reader, kw_error *error) {
    if (part->status == KW_OK) {
        memcached_return_t outcome = part->asked;
        if (outcome == MEMCACHED_SUCCESS) {
            outcome =
                kw_items_receive(part->session.watch.client, part->items, part->count, reader);
        }
        part->status = kw_memcached_end(&part->session, outcome, error);
    }
    for (size_t i = 0; i < part->count; i++) {
        const kw_item *item = &part->items[i];
        const bool unanswered = part->status != KW_OK && item->status == KW_ABSENT;
        item->request->status = unanswered ? part->status : item->status;
        if (item->status == KW_ERR_MEMORY) {
            (void)out_of_memory(error, "a value");
        }
    }
}

/* Asks every server before it waits for any. Connections are taken in the servers' order, so
 * batches cannot deadlock. `failure` gets the last one, if there is any. */
static void fetch_many(memcached_cache *cache, kw_cache_request *const *requests, size_t count,
                       kw_item_reader *reader, kw_error *failure) {
    kw_item *items = reallocarray(NULL, count, sizeof *items);
    share *shares = calloc(cache->server_count, sizeof *shares);
    if (items != NULL && shares != NULL) {
        divide(cache, requests, count, items, shares);
        for (size_t i = 0; i < cache->server_count; i++) {
            if (shares[i].count > 0) {
                ask(&shares[i], &cache->servers[i], failure);
            }
        }
        for (size_t i = 0; i < cache->server_count; i++) {
            if (shares[i].count > 0) {
                receive(&shares[i], reader, failure);
            }
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            requests[i]->status = out_of_memory(failure, "a batch");
        }
    }
    free(shares);
    free(items);
}

static kw_status report(const kw_error *failure, kw_error *error) {
    return failure->status == KW_OK ? KW_OK
                                    : kw_fail(error, failure->status, "%s", failure->message);
}

static kw_status get_many(void *context, kw_cache_request *const *requests, size_t count,
                          kw_error *error) {
    kw_error failure = {.status = KW_OK};
    fetch_many(context, requests, count, kw_item_hand_over, &failure);
    return report(&failure, error);
}

static kw_status note_presence(kw_cache_request *request, const void *value, size_t length) {
    (void)request;
    (void)value;
    (void)length;
    return KW_OK;
}

/* libmemcached cannot pipeline deletes and still show their answers. But most keys of a large
 * change are not cached, and one fetch shows which. */
static kw_status remove_many(void *context, kw_cache_request *const *requests, size_t count,
                             kw_error *error) {
    kw_error failure = {.status = KW_OK};
    fetch_many(context, requests, count, note_presence, &failure);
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
        kw_pool_close(cache->servers[i].pool);
    }
    kw_timekeeper_close(cache->keeper);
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
        made = memcached_server_add(ring, url->addresses[i].host, url->addresses[i].port) ==
               MEMCACHED_SUCCESS;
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
    kw_status status = kw_timekeeper_open(&cache->keeper, error);
    while (status == KW_OK && cache->server_count < url->count) {
        kw_memcached_server *server = &cache->servers[cache->server_count];
        server->address = url->addresses[cache->server_count++];
        server->keeper = cache->keeper;
        status = kw_memcached_server_open(server, options, error);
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
