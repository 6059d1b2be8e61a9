#include "net/resolver.h"

#include "net/deadline.h"

#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>

void kw_redis_resolver_init(kw_redis_resolver *resolver, const kw_redis_address *address) {
    *resolver = (kw_redis_resolver){.address = address};
    pthread_mutex_init(&resolver->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&resolver->finished, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

static void join(kw_redis_resolver *resolver) {
    if (resolver->joinable) {
        pthread_join(resolver->thread, NULL);
        resolver->joinable = false;
    }
}

void kw_redis_resolver_destroy(kw_redis_resolver *resolver) {
    join(resolver);
    pthread_cond_destroy(&resolver->finished);
    pthread_mutex_destroy(&resolver->lock);
}

static void add_endpoint(kw_redis_endpoints *endpoints, const void *address, socklen_t length) {
    memcpy(&endpoints->list[endpoints->count].address, address, length);
    endpoints->list[endpoints->count++].length = length;
}

static int look_up(const kw_redis_address *address, int flags, kw_redis_endpoints *endpoints) {
    char port[KW_DECIMAL_SIZE];
    (void)snprintf(port, sizeof port, "%u", address->port);
    const struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    const int failure = getaddrinfo(address->host, port, &hints, &found);
    if (failure == 0) {
        for (const struct addrinfo *each = found;
             each != NULL && endpoints->count < KW_REDIS_MAX_ENDPOINTS; each = each->ai_next) {
            add_endpoint(endpoints, each->ai_addr, each->ai_addrlen);
        }
        freeaddrinfo(found);
    }
    return failure;
}

static void *look_up_name(void *context) {
    kw_redis_resolver *const resolver = context;
    kw_redis_endpoints found = {0};
    const int failure = look_up(resolver->address, 0, &found);
    pthread_mutex_lock(&resolver->lock);
    if (failure == 0) {
        resolver->known = found;
    }
    resolver->failure = failure;
    resolver->running = false;
    pthread_cond_broadcast(&resolver->finished);
    pthread_mutex_unlock(&resolver->lock);
    return NULL;
}

static void start_lookup(kw_redis_resolver *resolver) {
    join(resolver);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    resolver->running = pthread_create(&resolver->thread, NULL, look_up_name, resolver) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    resolver->joinable = resolver->running;
    resolver->failure = EAI_MEMORY; /* stands only if no thread could start */
}

static kw_status resolve_name(kw_redis_resolver *resolver, kw_instant deadline,
                              kw_redis_endpoints *endpoints, kw_error *error) {
    pthread_mutex_lock(&resolver->lock);
    if (!resolver->running) {
        start_lookup(resolver);
    }
    const struct timespec until =
        kw_redis_timespec(resolver->known.count > 0 ? kw_redis_part_of(deadline) : deadline);
    while (resolver->running &&
           pthread_cond_timedwait(&resolver->finished, &resolver->lock, &until) == 0) {
    }
    const bool timed_out = resolver->running;
    if (!timed_out) {
        join(resolver);
    }
    const int failure = resolver->failure;
    *endpoints = resolver->known;
    pthread_mutex_unlock(&resolver->lock);

    if (endpoints->count > 0) {
        return KW_OK;
    }
    return timed_out ? kw_fail(error, KW_ERR_TIMEOUT, "timed out looking up the host name")
                     : kw_fail(error, failure == EAI_MEMORY ? KW_ERR_MEMORY : KW_ERR_IO,
                               "cannot look up the host name: %s", gai_strerror(failure));
}

kw_status kw_redis_resolve(kw_redis_resolver *resolver, kw_instant deadline,
                           kw_redis_endpoints *endpoints, kw_error *error) {
    endpoints->count = 0;
    if (resolver->address->port == 0) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        (void)kw_put(local.sun_path, kw_text(resolver->address->host)); /* the URL's limit */
        add_endpoint(endpoints, &local, sizeof local);
        return KW_OK;
    }
    return look_up(resolver->address, AI_NUMERICHOST, endpoints) == 0
               ? KW_OK
               : resolve_name(resolver, deadline, endpoints, error);
}
