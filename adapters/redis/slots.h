/* Which of a cluster's hash slots a key is in, and what nodes say about those. Does no I/O. */
#ifndef KW_REDIS_SLOTS_H
#define KW_REDIS_SLOTS_H

#include "common/hosts.h"
#include "reply.h"

#define KW_REDIS_SLOTS 16384

uint16_t kw_redis_slot_of(kw_bytes key);

/* MOVED or ASK. Here and below, an empty host stands for that of the node which answered. */
typedef struct kw_redis_redirect {
    bool moved; /* for good; otherwise for one command */
    uint16_t slot;
    kw_address address;
} kw_redis_redirect;

/* False if `reply` is anything else. */
bool kw_redis_redirect_parse(const redisReply *reply, kw_redis_redirect *redirect);

/* One row of CLUSTER SLOTS. */
typedef struct kw_redis_slot_range {
    uint16_t first;
    uint16_t last;
    size_t server_count; /* at least 1: the primary, then its replicas */
    redisReply *const *servers;
} kw_redis_slot_range;

bool kw_redis_slot_range_parse(const redisReply *row, kw_redis_slot_range *range);

/* [host, port, ...]: a server in CLUSTER SLOTS, or a sentinel's answer. */
bool kw_redis_server_parse(const redisReply *server, kw_address *address);

#endif
