/* The cache's servers, and what is done to them. */
#ifndef HISTORY_CACHE_FAULTS_H
#define HISTORY_CACHE_FAULTS_H

#include "injector.h"

#include "support/servers.h"

typedef enum cache_kind {
    CACHE_MEMORY,
    CACHE_MEMCACHED,
    CACHE_REDIS,
    CACHE_REDIS_TLS,
    CACHE_CLUSTER,
    CACHE_SENTINEL
} cache_kind;

/* Starts the servers, names them in the world's backends, and fills the injector's deck. Returns
 * the server if there is just one. */
const test_server *cache_servers_start(injector *injector, cache_kind kind);
void cache_servers_stop(injector *injector);

#endif
