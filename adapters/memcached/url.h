/* memcached://host:port,host:port */
#ifndef KW_MEMCACHED_URL_H
#define KW_MEMCACHED_URL_H

#include <keyweir/base.h>

/* libmemcached's hash ring asserts that there are no more. */
#define KW_MEMCACHED_MOST_SERVERS 100

typedef struct kw_memcached_address {
    char host[256]; /* in lower case; an IPv6 address keeps its brackets */
    uint16_t port;
} kw_memcached_address;

typedef struct kw_memcached_url {
    size_t count;
    kw_memcached_address addresses[KW_MEMCACHED_MOST_SERVERS];
} kw_memcached_url;

kw_status kw_memcached_url_parse(kw_memcached_url *url, const char *text, kw_error *error);

#endif
