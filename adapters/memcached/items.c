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
            item->name[length++] = (char)byte;
        } else {
            item->name[length++] = '%';
            item->name[length++] = hex[byte >> 4];
            item->name[length++] = hex[byte & 15];
        }
    }
    item->name_length = length;
    return length > 0;
}

void kw_item_init(kw_item *item, kw_cache_request *request) {
    item->request = request;
    item->status = KW_ABSENT;
    item->token = 0;
    item->hashed = !escape_name(item, request->key);
    if (item->hashed) {
        const XXH128_hash_t hash = XXH3_128bits(request->key.data, request->key.length);
        item->name_length =
            (size_t)snprintf(item->name, sizeof item->name, "%%%%%016" PRIx64 "%016" PRIx64,
                             hash.high64, hash.low64);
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

memcached_return_t kw_items_ask(memcached_st *client, const kw_item *items, size_t count) {
    if (count == 1) {
        return memcached_mget(client, &(const char *){items->name}, &items->name_length, 1);
    }
    const char **names = calloc(count, sizeof *names);
    size_t *lengths = calloc(count, sizeof *lengths);
    memcached_return_t outcome = MEMCACHED_MEMORY_ALLOCATION_FAILURE;
    if (names != NULL && lengths != NULL) {
        for (size_t i = 0; i < count; i++) {
            names[i] = items[i].name;
            lengths[i] = items[i].name_length;
        }
        outcome = memcached_mget(client, names, lengths, count);
    }
    free(names);
    free(lengths);
    return outcome;
}

/* The unanswered item that the result is for, or `count`. Results come in order, unless through a
 * proxy, so the search starts at the last match. */
static size_t match(const memcached_result_st *result, const kw_item *items, size_t count,
                    size_t last) {
    for (size_t step = 0; step < count; step++) {
        const size_t index = (last + step) % count;
        const kw_item *item = &items[index];
        if (item->status == KW_ABSENT && item->name_length == memcached_result_key_length(result) &&
            memcmp(item->name, memcached_result_key_value(result), item->name_length) == 0) {
            return index;
        }
    }
    return count;
}

static void read_result(const memcached_result_st *result, kw_item *item, kw_item_reader *reader) {
    const char *bytes = memcached_result_value(result);
    const size_t length = memcached_result_length(result);
    const kw_bytes heading = heading_of(item);
    item->token = memcached_result_cas(result);
    if (memcached_result_flags(result) == heading.length && begins_with(bytes, length, heading)) {
        item->status = reader(item->request, bytes + heading.length, length - heading.length);
    } else {
        /* Another key's, or another program's. */
        item->status = reader(item->request, "", 0);
    }
}

memcached_return_t kw_items_receive(memcached_st *client, kw_item *items, size_t count,
                                    kw_item_reader *reader) {
    memcached_result_st result;
    (void)memcached_result_create(client, &result);
    /* While this is 0, libmemcached reports most failures as MEMCACHED_NOTFOUND, like a miss. */
    result.count = 1;
    memcached_return_t outcome = MEMCACHED_SUCCESS;
    for (size_t index = 0; memcached_fetch_result(client, &result, &outcome) != NULL;) {
        index = match(&result, items, count, index);
        if (index == count) {
            outcome = MEMCACHED_PROTOCOL_ERROR;
            break;
        }
        read_result(&result, &items[index], reader);
    }
    memcached_result_free(&result);
    return outcome == MEMCACHED_END ? MEMCACHED_SUCCESS : outcome;
}

static memcached_return_t fetch(memcached_st *client, kw_item *item, kw_item_reader *reader) {
    const memcached_return_t outcome = kw_items_ask(client, item, 1);
    return outcome == MEMCACHED_SUCCESS ? kw_items_receive(client, item, 1, reader) : outcome;
}

kw_status kw_item_hand_over(kw_cache_request *request, const void *value, size_t length) {
    return request->found(request, value, length);
}

memcached_return_t kw_item_get(memcached_st *client, kw_item *item) {
    return fetch(client, item, kw_item_hand_over);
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
    return item->token != 0 ? memcached_cas(client, item->name, item->name_length, body.data,
                                            body.length, expiration, flags, item->token)
                            : memcached_add(client, item->name, item->name_length, body.data,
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

static kw_status compare_with_expected(kw_cache_request *request, const void *value,
                                       size_t length) {
    return begins_with(value, length, request->expected) ? KW_OK : KW_CONFLICT;
}

memcached_return_t kw_item_swap(memcached_st *client, kw_item *item) {
    const memcached_return_t outcome = fetch(client, item, compare_with_expected);
    if (outcome != MEMCACHED_SUCCESS || item->status != KW_OK) {
        item->status = KW_CONFLICT;
        return outcome;
    }
    /* With a token of 0, libmemcached would send a cas whose value runs as a command. */
    return item->token != 0 ? store(client, item) : MEMCACHED_NOT_SUPPORTED;
}

memcached_return_t kw_item_remove(memcached_st *client, kw_item *item) {
    const memcached_return_t outcome = memcached_delete(client, item->name, item->name_length, 0);
    item->status = KW_OK;
    return outcome == MEMCACHED_NOTFOUND ? MEMCACHED_SUCCESS : outcome;
}
