/* Builds a reply from a fuzzer's bytes. Going through hiredis instead would spend the run on its
 * parser, and on arrays that claim a billion elements. */
#ifndef FUZZ_REDIS_REPLIES_H
#define FUZZ_REDIS_REPLIES_H

#include "redis/reply.h"

#include <stdlib.h>

static inline uint8_t take_byte(kw_bytes *input) {
    kw_bytes taken;
    return kw_take_bytes(input, 1, &taken) ? *(const uint8_t *)taken.data : 0;
}

/* A byte for the type and one for the size, then the contents. Free it with freeReplyObject. */
static inline redisReply *take_reply(kw_bytes *input, int depth) {
    redisReply *reply = calloc(1, sizeof *reply);
    reply->type = REDIS_REPLY_STRING + take_byte(input) % REDIS_REPLY_ERROR;
    const size_t size = take_byte(input);
    if (reply->type == REDIS_REPLY_INTEGER) {
        reply->integer = (long long)size * 257 + take_byte(input) - 2;
    } else if (reply->type == REDIS_REPLY_ARRAY) {
        reply->elements = depth < 3 ? size % 5 : 0;
        reply->element = reply->elements > 0 ? calloc(reply->elements, sizeof(void *)) : NULL;
        for (size_t i = 0; i < reply->elements; i++) {
            reply->element[i] = take_reply(input, depth + 1);
        }
    } else if (reply->type != REDIS_REPLY_NIL) {
        kw_bytes text = {NULL, 0};
        kw_take_bytes(input, size < input->length ? size : input->length, &text);
        reply->len = text.length;
        reply->str = calloc(1, text.length + 1);
        kw_put(reply->str, text);
    }
    return reply;
}

#endif
