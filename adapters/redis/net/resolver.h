/* Finds one host's socket addresses. getaddrinfo has no timeout, so this is for the pool's threads,
 * which no caller has to wait for. Thread-safe. */
#ifndef KW_REDIS_RESOLVER_H
#define KW_REDIS_RESOLVER_H

#include "common/hosts.h"
#include "text.h"

#include <pthread.h>
#include <sys/socket.h>

#define KW_REDIS_MAX_ENDPOINTS 8

typedef struct kw_redis_endpoints {
    size_t count;
    struct {
        struct sockaddr_storage address;
        socklen_t length;
    } list[KW_REDIS_MAX_ENDPOINTS];
} kw_redis_endpoints;

typedef struct kw_redis_resolver {
    const kw_address *address;
    _Atomic uint64_t busy_in; /* one more than the generation of a process that is looking it up */
    pthread_mutex_t lock;     /* guards `known` */
    kw_redis_endpoints known; /* the latest answer, which serves while lookups are slow or fail */
} kw_redis_resolver;

/* `address` must outlive the resolver. */
void kw_redis_resolver_init(kw_redis_resolver *resolver, const kw_address *address);

kw_status kw_redis_resolve(kw_redis_resolver *resolver, kw_redis_endpoints *endpoints,
                           kw_error *error);

#endif
