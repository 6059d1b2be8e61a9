/* Redis as a cache, and a Redis stream as a feed. */
#ifndef KEYWEIR_REDIS_H
#define KEYWEIR_REDIS_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

typedef struct kw_redis_options {
    size_t size;
    const char *url;
    uint32_t max_connections; /* 16 */
    uint32_t max_idle;        /* connections kept open while unused: max_connections */
    kw_duration max_wait;     /* for a free connection: until the deadline */
    const char *stream;       /* the feed's key; required for a feed */
} kw_redis_options;

#define KW_REDIS_OPTIONS_INIT KW_INIT(kw_redis_options)

/* Both connect on first use, so a server that is down does not fail them. */
KW_API kw_status kw_redis_cache_open(kw_cache **cache, const kw_redis_options *options,
                                     kw_error *error);
KW_API kw_status kw_redis_feed_open(kw_feed **feed, const kw_redis_options *options,
                                    kw_error *error);

KW_END_DECLS

#endif
