/* Looking at what hiredis parsed. */
#ifndef KW_REDIS_REPLY_H
#define KW_REDIS_REPLY_H

#include "text.h"

#include <hiredis.h>

/* The bytes of a string, status or error. Empty for any other type. */
static inline kw_bytes kw_reply_bytes(const redisReply *reply) {
    return (kw_bytes){reply->str, reply->str == NULL ? 0 : reply->len};
}

/* Whether this is an error that begins with `prefix`, such as "WRONGTYPE". Takes NULL. */
static inline bool kw_reply_is_error(const redisReply *reply, const char *prefix) {
    return reply != NULL && reply->type == REDIS_REPLY_ERROR &&
           strncmp(reply->str, prefix, strlen(prefix)) == 0;
}

static inline bool kw_reply_is_array(const redisReply *reply, size_t least_elements) {
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least_elements;
}

/* The line of an INFO reply that begins with `label`, without its line end. Empty if there is none.
 */
static inline kw_bytes kw_reply_info_line(const redisReply *reply, const char *label) {
    for (kw_bytes rest = kw_reply_bytes(reply); rest.length > 0;) {
        const kw_bytes line = kw_take_until(&rest, "\r\n");
        if (line.length >= strlen(label) && memcmp(line.data, label, strlen(label)) == 0) {
            return line;
        }
        (void)kw_take_prefix(&rest, "\r");
        (void)kw_take_prefix(&rest, "\n");
    }
    return kw_text("");
}

static inline bool kw_reply_is_text(const redisReply *reply, const char *text) {
    kw_bytes rest = kw_reply_bytes(reply);
    return kw_take_prefix(&rest, text) && rest.length == 0;
}

static inline bool kw_reply_hello_says_replica(const redisReply *pairs) {
    for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
        if (kw_reply_is_text(pairs->element[i], "role")) {
            return kw_reply_is_text(pairs->element[i + 1], "replica");
        }
    }
    return false;
}

#endif
