/* What the Redis tests share. */
#ifndef TEST_REDIS_FIXTURE_H
#define TEST_REDIS_FIXTURE_H

#include "support/cache_conformance.h"
#include "support/feed_conformance.h"
#include "support/redis_cli.h"

#include <keyweir/redis.h>

#define STREAM "changes"

/* Names STREAM, and trusts the tests' authority if the URL asks for TLS. */
kw_redis_options options_for(const char *url);
kw_cache *open_cache_with(const kw_redis_options *options);
kw_cache *open_cache(const char *url);
kw_feed *open_feed_with(const kw_redis_options *options);
kw_feed *open_feed(const char *url);

kw_status try_publish(kw_feed *feed, const char *key, kw_duration timeout, kw_error *error);
void publish(kw_feed *feed, const char *key);
/* Publishes the key, and expects it and nothing else in a poll that catches up. */
void assert_follows(recorded_poll *reader, kw_feed *feed, const char *key);

/* The status of one operation on the key "k", by a deadline `timeout` from now. */
kw_status try_on(kw_cache *cache, kw_cache_fn *operation, kw_duration timeout, kw_error *error);
/* Expects a get with these options to fail, and returns its message. */
const char *failure_of(const kw_redis_options *options);

/* A get of `key` that offers the entry "lease". */
kw_status offer(kw_cache *cache, const char *key, bool *added);

static inline uint64_t incarnation_of(const kw_cache *cache) {
    return cache->incarnation(cache->context);
}

/* Expects a get to find `value`, and returns the incarnation at the moment when it was handed over.
 */
uint64_t incarnation_at_hit(kw_cache *cache, const char *key, const char *value);

/* Both suites; returns the number of failures. `holder` is the server that STREAM lives on. */
int run_conformance(const char *url, test_server *holder);

#endif
