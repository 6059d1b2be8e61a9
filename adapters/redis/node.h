/* One server, and a pool of connections that are logged in to it. Thread-safe. Here and in the
 * topology, `error` is required. */
#ifndef KW_REDIS_NODE_H
#define KW_REDIS_NODE_H

#include "common/pool.h"
#include "net/connection.h"
#include "url.h"

#include <stdatomic.h>

/* How to connect to servers of one role. It outlives their nodes. */
typedef struct kw_redis_access {
    const kw_redis_login *login;
    const kw_redis_tls *tls;
    bool must_be_primary;
    kw_pool_settings limits;
} kw_redis_access;

typedef struct kw_redis_node kw_redis_node;
struct kw_redis_node {
    kw_address address;
    const kw_redis_access *access;
    kw_redis_resolver resolver;
    kw_pool *pool;
    kw_redis_node *next;       /* in the topology's list */
    _Atomic uint64_t last_map; /* the latest slot map that listed it */
};

kw_status kw_redis_node_open(kw_redis_node **node, const kw_address *address,
                             const kw_redis_access *access, kw_error *error);
void kw_redis_node_close(kw_redis_node *node);

/* Puts the node's address in front of the message in `error`, and returns `status`. */
kw_status kw_redis_node_blame(const kw_redis_node *node, kw_status status, kw_error *error);

kw_status kw_redis_node_take(kw_redis_node *node, kw_instant deadline,
                             kw_redis_connection **connection, kw_error *error);

/* Gives a connection back after its use ended with `status`. Returns true if it had died while
 * idle, in which case a new one may well work. */
bool kw_redis_node_give(kw_redis_node *node, kw_redis_connection *connection, kw_status status);

/* Runs one command that is safe to repeat. The reply, which may be an error, is the caller's. */
kw_status kw_redis_node_ask(kw_redis_node *node, const kw_bytes *words, size_t count,
                            kw_instant deadline, redisReply **reply, kw_error *error);

/* Fails for a reply that is an error, or is not what `command` should give. */
kw_status kw_redis_node_refuse(const kw_redis_node *node, kw_bytes command, const redisReply *reply,
                               kw_error *error);

#endif
