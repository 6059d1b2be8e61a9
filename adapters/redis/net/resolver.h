/* Finds one host's socket addresses by a deadline. getaddrinfo has no timeout, so a name is looked
 * up on a thread of its own, one lookup at a time. Thread-safe. */
#ifndef KW_REDIS_RESOLVER_H
#define KW_REDIS_RESOLVER_H

#include "net/address.h"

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
    const kw_redis_address *address;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t finished;
    pthread_t thread;
    bool joinable;
    bool running;
    int failure;              /* getaddrinfo's latest result */
    kw_redis_endpoints known; /* its latest answer, which serves while lookups are slow or fail */
} kw_redis_resolver;

/* `address` must outlive the resolver. */
void kw_redis_resolver_init(kw_redis_resolver *resolver, const kw_redis_address *address);
/* Waits for a lookup that is under way. */
void kw_redis_resolver_destroy(kw_redis_resolver *resolver);

kw_status kw_redis_resolve(kw_redis_resolver *resolver, kw_instant deadline,
                           kw_redis_endpoints *endpoints, kw_error *error);

#endif
