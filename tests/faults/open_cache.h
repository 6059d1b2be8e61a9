#ifndef TEST_FAULTS_OPEN_CACHE_H
#define TEST_FAULTS_OPEN_CACHE_H

#include "support/testing.h"

#include <keyweir/memcached.h>
#include <keyweir/memory.h>
#include <keyweir/redis.h>

/* `url` is a Redis or memcached URL, or "memory". */
static inline kw_cache *open_cache(const char *url) {
    const kw_redis_options redis = {.size = sizeof redis, .url = url};
    const kw_memcached_options memcached = {.size = sizeof memcached, .url = url};
    kw_cache *cache = NULL;
    kw_error error;
    assert_ok(strcmp(url, "memory") == 0      ? kw_memory_cache_open(&cache, NULL, &error)
              : strncmp(url, "redis", 5) == 0 ? kw_redis_cache_open(&cache, &redis, &error)
                                              : kw_memcached_cache_open(&cache, &memcached, &error),
              &error);
    return cache;
}

#endif
