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

typedef struct kw_item_name {
    size_t length;
    char text[KW_ITEM_NAME_LIMIT + 1];
} kw_item_name;

typedef struct kw_item {
    kw_cache_request *request;
    kw_status status; /* KW_ABSENT at first */
    uint64_t token;   /* of the entry that was fetched */
    uint32_t server;  /* its place on the hash ring */
    bool hashed;
    kw_item_name name;
} kw_item;

void kw_item_init(kw_item *item, kw_cache_request *request);

/* The cache entry in what the server holds under the item's name. It is empty if that belongs to
 * another key, or to another program. */
kw_bytes kw_item_value(const kw_item *item, uint32_t flags, const char *bytes, size_t length);

/* Asks for one item. */
memcached_return_t kw_item_ask(memcached_st *client, const kw_item_name *name);
/* Gives `take` each item that the server has of those asked for. It refuses one that was not. */
memcached_return_t kw_items_receive(memcached_st *client,
                                    bool (*take)(void *context, const memcached_result_st *result),
                                    void *context);
bool kw_item_name_matches(const kw_item_name *name, const memcached_result_st *result);

typedef memcached_return_t kw_item_command(memcached_st *client, kw_item *item);
kw_item_command kw_item_add;
kw_item_command kw_item_swap;
kw_item_command kw_item_remove;

#endif
