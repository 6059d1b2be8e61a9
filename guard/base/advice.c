#include "base/advice.h"

#include <string.h>
#include <xxhash.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, kw_registration) open_guards;

/* A child cannot use its parent's guards, and one of their threads may have held the lock. */
static void start_afresh(void) {
    kw_mutex_init(&lock);
    LIST_INIT(&open_guards);
}

static void watch_for_forks(void) {
    (void)pthread_atfork(NULL, NULL, start_afresh);
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return text != NULL ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

/* A source that does not name itself is known only by its loader and its context. */
static uint64_t hash_source(const kw_source *source) {
    const uint64_t names =
        hash_text(source->identity, hash_text(source->table, hash_text(source->key, 0)));
    const uintptr_t code[] = {(uintptr_t)source->load, (uintptr_t)source->context};
    return names != 0 ? names : XXH3_64bits(code, sizeof code);
}

static bool share_cache_keys(const kw_setup *one, const kw_setup *other) {
    return one->cache.get != NULL && one->cache.get == other->cache.get &&
           one->cache.context == other->cache.context && strcmp(one->name, other->name) == 0 &&
           one->options.schema_version == other->options.schema_version;
}

static void advise_on_neighbours(kw_registration *own, kw_setup *setup) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, watch_for_forks);
    *own = (kw_registration){.setup = setup, .source = hash_source(&setup->source)};
    bool clash = false;
    kw_lock(&lock);
    for (const kw_registration *other = LIST_FIRST(&open_guards); other != NULL;
         other = LIST_NEXT(other, others)) {
        clash |= other->source != own->source && share_cache_keys(setup, other->setup);
    }
    LIST_INSERT_HEAD(&open_guards, own, others);
    kw_unlock(&lock);
    if (clash) {
        kw_log(setup, KW_TOPIC_ADVICE,
               "another guard in this process has the same name and cache but another source, so "
               "each would serve the other's values: give them different names");
    }
}

void kw_advise(kw_registration *registration, kw_setup *setup) {
    const kw_source *source = &setup->source;
    const kw_feed *feed = &setup->feed;
    if (source->warning != NULL) {
        kw_log(setup, KW_TOPIC_ADVICE, "%s", source->warning);
    }
    if (source->table != NULL && feed->table != NULL && strcmp(source->table, feed->table) != 0) {
        kw_log(setup, KW_TOPIC_ADVICE,
               "new rows will be reported absent unless they reach the feed: the source reads %s, "
               "but the feed follows %s",
               source->table, feed->table);
    }
    if (setup->tiny_duration != NULL) {
        kw_log(setup, KW_TOPIC_ADVICE, "%s is under 0.1 ms: durations are in nanoseconds",
               setup->tiny_duration);
    }
    advise_on_neighbours(registration, setup);
}

void kw_unregister(kw_registration *registration) {
    if (registration->setup != NULL) {
        kw_lock(&lock);
        LIST_REMOVE(registration, others);
        kw_unlock(&lock);
    }
}
