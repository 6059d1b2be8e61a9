/* memcached://host:port,host:port */
#ifndef KW_MEMCACHED_URL_H
#define KW_MEMCACHED_URL_H

#include "common/hosts.h"

/* libmemcached's hash ring asserts that there are no more. */
#define KW_MEMCACHED_MOST_SERVERS 100
#define KW_MEMCACHED_NAME_SIZE (KW_HOST_SIZE + 2)

typedef struct kw_memcached_url {
    size_t count;
    kw_address addresses[KW_MEMCACHED_MOST_SERVERS];
} kw_memcached_url;

kw_status kw_memcached_url_parse(kw_memcached_url *url, const char *text, kw_error *error);

/* The host as a URL spells it, which is what places its server on the hash ring. Returns `name`. */
const char *kw_memcached_name(char name[KW_MEMCACHED_NAME_SIZE], const kw_address *address);

#endif
