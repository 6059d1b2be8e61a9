#include "items.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

/* memcached reads a larger number as a Unix time, which it keeps in 32 bits. */
#define LONGEST_RELATIVE_SECONDS (30 * 24 * 60 * 60)

/* False if the name would be empty or too long. */
static bool escape_name(kw_item *item, kw_bytes key) {
    static const char hex[] = "0123456789ABCDEF";
    size_t length = 0;
    for (size_t i = 0; i < key.length; i++) {
        const unsigned char byte = ((const unsigned char *)key.data)[i];
        const bool plain = byte > ' ' && byte <= '~' && byte != '%';
        if (length + (plain ? 1 : 3) > KW_ITEM_NAME_LIMIT) {
            return false;
        }
        if (plain) {
            item->name.text[length++] = (char)byte;
        } else {
            item->name.text[length++] = '%';
            item->name.text[length++] = hex[byte >> 4];
            item->name.text[length++] = hex[byte & 15];
        }
    }
    item->name.length = length;
    return length > 0;
}

void kw_item_init(kw_item *item, kw_cache_request *request) {
    item->request = request;
    item->status = KW_ABSENT;
    item->token = 0;
    item->hashed = !escape_name(item, request->key);
    if (item->hashed) {
        const XXH128_hash_t hash = XXH3_128bits(request->key.data, request->key.length);
        item->name.length =
            (size_t)snprintf(item->name.text, sizeof item->name.text,
                             "%%%%%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    }
}

static bool begins_with(const void *bytes, size_t length, kw_bytes prefix) {
    return length >= prefix.length &&
           (prefix.length == 0 || memcmp(bytes, prefix.data, prefix.length) == 0);
}

/* What precedes the value in the item. */
static kw_bytes heading_of(const kw_item *item) {
    return item->hashed ? item->request->key : (kw_bytes){NULL, 0};
}

kw_bytes kw_item_value(const kw_item *item, uint32_t flags, const char *bytes, size_t length) {
    const kw_bytes heading = heading_of(item);
    return flags == heading.length && begins_with(bytes, length, heading)
               ? (kw_bytes){bytes + heading.length, length - heading.length}
               : (kw_bytes){"", 0};
}

memcached_return_t kw_item_ask(memcached_st *client, const kw_item_name *name) {
    return memcached_mget(client, &(const char *){name->text}, &name->length, 1);
}

bool kw_item_name_matches(const kw_item_name *name, const memcached_result_st *result) {
    return name->length == memcached_result_key_length(result) &&
           memcmp(name->text, memcached_result_key_value(result), name->length) == 0;
}

memcached_return_t kw_items_receive(memcached_st *client,
                                    bool (*take)(void *context, const memcached_result_st *result),
                                    void *context) {
    memcached_result_st result;
    (void)memcached_result_create(client, &result);
    /* While this is 0, libmemcached reports most failures as MEMCACHED_NOTFOUND, like a miss. */
    result.count = 1;
    memcached_return_t outcome = MEMCACHED_SUCCESS;
    while (memcached_fetch_result(client, &result, &outcome) != NULL) {
        if (!take(context, &result)) {
            outcome = MEMCACHED_PROTOCOL_ERROR;
            break;
        }
    }
    memcached_result_free(&result);
    return outcome == MEMCACHED_END ? MEMCACHED_SUCCESS : outcome;
}

/* One second more, because the server's clock moves in whole seconds and 0 means "never". */
static time_t expiration_for(kw_duration ttl) {
    const int64_t seconds = ttl / KW_SECONDS(1) + 1;
    if (seconds <= LONGEST_RELATIVE_SECONDS) {
        return (time_t)seconds;
    }
    const int64_t moment = (int64_t)time(NULL) + seconds;
    return moment <= INT32_MAX ? (time_t)moment : LONGEST_RELATIVE_SECONDS;
}

/* A cas if the item has a token, and otherwise an add. */
static memcached_return_t send_store(memcached_st *client, const kw_item *item, kw_bytes body) {
    const time_t expiration = expiration_for(item->request->ttl);
    const uint32_t flags = (uint32_t)heading_of(item).length;
    return item->token != 0 ? memcached_cas(client, item->name.text, item->name.length, body.data,
                                            body.length, expiration, flags, item->token)
                            : memcached_add(client, item->name.text, item->name.length, body.data,
                                            body.length, expiration, flags);
}

static memcached_return_t store(memcached_st *client, kw_item *item) {
    const kw_bytes heading = heading_of(item);
    kw_bytes body = item->request->value;
    char *joined = NULL;
    if (heading.length > 0) {
        joined = malloc(heading.length + body.length);
        if (joined == NULL) {
            return MEMCACHED_MEMORY_ALLOCATION_FAILURE;
        }
        memcpy(joined, heading.data, heading.length);
        if (body.length > 0) {
            memcpy(joined + heading.length, body.data, body.length);
        }
        body = (kw_bytes){joined, heading.length + body.length};
    }
    const memcached_return_t outcome = send_store(client, item, body);
    free(joined);
    const bool lost = outcome == MEMCACHED_NOTSTORED || outcome == MEMCACHED_DATA_EXISTS ||
                      outcome == MEMCACHED_NOTFOUND;
    item->status = lost ? KW_CONFLICT : KW_OK;
    return lost ? MEMCACHED_SUCCESS : outcome;
}

memcached_return_t kw_item_add(memcached_st *client, kw_item *item) {
    return store(client, item);
}

static bool compare_with_expected(void *context, const memcached_result_st *result) {
    kw_item *const item = context;
    const kw_bytes value =
        kw_item_value(item, memcached_result_flags(result), memcached_result_value(result),
                      memcached_result_length(result));
    item->token = memcached_result_cas(result);
    item->status =
        begins_with(value.data, value.length, item->request->expected) ? KW_OK : KW_CONFLICT;
    return kw_item_name_matches(&item->name, result);
}

/* Both steps share a connection, since a server that restarted would reuse the token. */
memcached_return_t kw_item_swap(memcached_st *client, kw_item *item) {
    memcached_return_t outcome = kw_item_ask(client, &item->name);
    if (outcome == MEMCACHED_SUCCESS) {
        outcome = kw_items_receive(client, compare_with_expected, item);
    }
    if (outcome != MEMCACHED_SUCCESS || item->status != KW_OK) {
        item->status = KW_CONFLICT;
        return outcome;
    }
    /* With a token of 0, libmemcached would send a cas whose value runs as a command. */
    return item->token != 0 ? store(client, item) : MEMCACHED_NOT_SUPPORTED;
}

memcached_return_t kw_item_remove(memcached_st *client, kw_item *item) {
    const memcached_return_t outcome =
        memcached_delete(client, item->name.text, item->name.length, 0);
    item->status = KW_OK;
    return outcome == MEMCACHED_NOTFOUND ? MEMCACHED_SUCCESS : outcome;
}
