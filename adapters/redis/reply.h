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

#endif
