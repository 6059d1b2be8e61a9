/* memcached as a cache. */
#ifndef KEYWEIR_MEMCACHED_H
#define KEYWEIR_MEMCACHED_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

typedef struct kw_memcached_options {
    size_t size;
    const char *url;          /* memcached://host:port,host:port */
    uint32_t max_connections; /* to each server: 16 */
    uint32_t max_idle;        /* connections kept open while unused: max_connections */
    kw_duration max_wait;     /* for a free connection: a read's time, or half a write's */
} kw_memcached_options;

#define KW_MEMCACHED_OPTIONS_INIT KW_INIT(kw_memcached_options)

/* Connects on first use, so a server that is down does not fail it. Close it with
 * kw_cache_close. In a forked child it makes connections of its own. */
KW_API kw_status kw_memcached_cache_open(kw_cache **cache, const kw_memcached_options *options,
                                         kw_error *error);

KW_END_DECLS

#endif
