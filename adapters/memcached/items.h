/* Requests as memcached items, and the commands on them.
 *
 * libmemcached puts a key into the command unchecked, so an item's name is the key with '%', space
 * and every byte that is not printable ASCII written as %XX. If that is empty or too long, the name
 * is "%%" and a hash, and the item's value begins with the whole key, whose length is in the flags.
 *
 * A command returns MEMCACHED_SUCCESS if the server answered as expected, and then the answer is in
 * the item's status. */
#ifndef KW_MEMCACHED_ITEMS_H
#define KW_MEMCACHED_ITEMS_H

#include <keyweir/cache.h>

#include <libmemcached/memcached.h>

#define KW_ITEM_NAME_LIMIT 250

typedef struct kw_item {
    kw_cache_request *request;
    kw_status status; /* KW_ABSENT at first */
    uint64_t token;   /* of the entry that was fetched */
    uint32_t server;  /* its place on the hash ring */
    bool hashed;
    size_t name_length;
    char name[KW_ITEM_NAME_LIMIT + 1];
} kw_item;

/* Given a fetched entry; returns the item's status. */
typedef kw_status kw_item_reader(kw_cache_request *request, const void *value, size_t length);

void kw_item_init(kw_item *item, kw_cache_request *request);

/* A fetch in two halves, so that several servers can work at once. */
memcached_return_t kw_items_ask(memcached_st *client, const kw_item *items, size_t count);
memcached_return_t kw_items_receive(memcached_st *client, kw_item *items, size_t count,
                                    kw_item_reader *reader);

/* The reader for a get. */
kw_status kw_item_hand_over(kw_cache_request *request, const void *value, size_t length);

memcached_return_t kw_item_get(memcached_st *client, kw_item *item);
memcached_return_t kw_item_add(memcached_st *client, kw_item *item);
memcached_return_t kw_item_swap(memcached_st *client, kw_item *item);
memcached_return_t kw_item_remove(memcached_st *client, kw_item *item);

#endif
