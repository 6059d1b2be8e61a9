/* A cache and a caught-up feed on one URL, as an instance of a service holds them. */
#ifndef TEST_REDIS_INSTANCE_H
#define TEST_REDIS_INSTANCE_H

#include "fixture.h"

static kw_cache *cache;
static kw_feed *feed;
static recorded_poll reader;

/* Uses each, so that it has learnt the topology before a test changes that. */
static inline void open_instance(const char *url) {
    cache = open_cache(url);
    feed = open_feed(url);
    reader = (recorded_poll){0};
    assert_not_cached(cache, "k");
    assert_caught_up(&reader, feed);
    assert_follows(&reader, feed, "first");
}

static inline int close_instance(void **state) {
    (void)state;
    kw_cache_close(cache);
    kw_feed_close(feed);
    recorded_poll_clear(&reader);
    return 0;
}

#endif
