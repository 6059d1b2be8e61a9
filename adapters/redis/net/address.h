/* Where a server listens. */
#ifndef KW_REDIS_ADDRESS_H
#define KW_REDIS_ADDRESS_H

#include "text.h"

#define KW_REDIS_HOST_SIZE 256

typedef struct kw_redis_address {
    char host[KW_REDIS_HOST_SIZE]; /* a name, an IP address without brackets, or a socket's path */
    uint16_t port;                 /* 0 for a unix socket */
} kw_redis_address;

/* False if this cannot be a TCP address. The host may be empty. */
static inline bool kw_redis_address_set(kw_redis_address *address, kw_bytes host, uint64_t port) {
    if (host.length >= sizeof address->host || port == 0 || port > UINT16_MAX) {
        return false;
    }
    *kw_put(address->host, host) = '\0';
    address->port = (uint16_t)port;
    return strspn(address->host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "0123456789.-_:%") == host.length;
}

#endif
