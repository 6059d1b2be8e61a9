#include "service.h"

#ifdef WITH_MEMCACHED
#include <keyweir/memcached.h>
#endif
#include <keyweir/memory.h>
#ifdef WITH_REDIS
#include <keyweir/redis.h>
#endif
#include <stdio.h>
#include <time.h>

/* Each request has a thread, and should not have to queue for the cache. */
enum { CACHE_CONNECTIONS = 128 };

void service_log(const char *message) {
    fprintf(stderr, "product-service: %s\n", message);
}

static void log_for_guard(void *context, kw_log_level level, const char *message) {
    (void)context, (void)level;
    service_log(message);
}

static kw_status left_out(const char *adapter, const char *library, kw_error *error) {
    return kw_fail(error, KW_ERR_UNSUPPORTED,
                   "this build has no %s adapter: install %s and build again", adapter, library);
}

static kw_status open_redis(service *self, kw_error *error) {
#ifdef WITH_REDIS
    kw_redis_options options = KW_REDIS_OPTIONS_INIT;
    options.url = self->flags->cache_url;
    options.max_connections = CACHE_CONNECTIONS;
    options.stream = "products:changes";
    kw_status status = kw_redis_cache_open(&self->cache, &options, error);
    if (status == KW_OK && self->flags->feed == FEED_REDIS) {
        status = kw_redis_feed_open(&self->feed, &options, error);
    }
    return status;
#else
    (void)self;
    return left_out("Redis", "hiredis", error);
#endif
}

static kw_status open_memcached(service *self, kw_error *error) {
#ifdef WITH_MEMCACHED
    kw_memcached_options options = KW_MEMCACHED_OPTIONS_INIT;
    options.url = self->flags->cache_url;
    options.max_connections = CACHE_CONNECTIONS;
    kw_status status = kw_memcached_cache_open(&self->cache, &options, error);
    return status == KW_ERR_UNSUPPORTED ? KW_ERR_INVALID : status; /* a URL with a login */
#else
    (void)self;
    return left_out("memcached", "libmemcached", error);
#endif
}

static kw_status open_cache(service *self, kw_error *error) {
    switch (self->flags->cache) {
    case CACHE_REDIS: return open_redis(self, error);
    case CACHE_MEMCACHED: return open_memcached(self, error);
    default: return kw_memory_cache_open(&self->cache, NULL, error);
    }
}

/* NULL if the build lacks it. */
static const database *database_for(database_kind kind) {
    switch (kind) {
#ifdef WITH_SQLITE
    case DB_SQLITE: return &sqlite_database;
#endif
#ifdef WITH_POSTGRES
    case DB_POSTGRES: return &postgres_database;
#endif
#ifdef WITH_MYSQL
    case DB_MYSQL: return &mysql_database;
#endif
    default: return NULL;
    }
}

/* Seeds first: the feed's triggers would log every row. */
static kw_status open_database(service *self, table_setup *setup, kw_error *error) {
    const flags *given = self->flags;
    const database *db = database_for(given->db_kind);
    if (!db) {
        switch (given->db_kind) {
        case DB_SQLITE: return left_out("SQLite", "libsqlite3", error);
        case DB_POSTGRES: return left_out("PostgreSQL", "libpq", error);
        default: return left_out("MySQL", "libmariadb", error);
        }
    }
    kw_status status = store_open(&self->store, db, given->db, given->seed, setup, error);
    if (status != KW_OK) {
        return status;
    }
    /* One for each load, and one for the scan. Zero is the default, which suits the default. */
    uint32_t connections = given->guard.max_loads ? given->guard.max_loads + 1 : 0;
    status = db->open_source(&self->source, given->db, connections, error);
    if (status == KW_OK && given->feed == FEED_DATABASE) {
        status = db->open_feed(&self->feed, given->db, error);
    }
    return status == KW_OK ? KW_OK : KW_ERR_IO; /* the table's fault, and not a flag's */
}

static kw_status open_guard(service *self, kw_error *error) {
    kw_topk_options top = KW_TOPK_OPTIONS_INIT;
    kw_status status = kw_topk_open(&self->rejected_keys, &top, error);
    if (status == KW_OK && self->flags->local_cache_bytes > 0) {
        kw_memory_options local = KW_MEMORY_OPTIONS_INIT;
        local.max_bytes = self->flags->local_cache_bytes;
        status = kw_memory_cache_open(&self->local_cache, &local, error);
    }
    if (status != KW_OK) {
        return status;
    }
    kw_guard_options options = self->flags->guard;
    options.name = "products";
    options.source = self->source;
    options.cache = self->cache;
    options.local_cache = self->local_cache;
    options.feed = self->feed;
    options.sole_writer = !self->feed;
    options.open_without_filter = true;
    options.rejected_keys = self->rejected_keys;
    options.log = log_for_guard;
    return kw_guard_open(&self->guard, &options, error);
}

kw_status service_open(service *self, const flags *given, kw_error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *self = (service){.flags = given, .started_at = now.tv_sec * 1000 + now.tv_nsec / 1000000};
    kw_status status = open_cache(self, error);
    if (status != KW_OK) {
        return kw_fail(error, status, "--cache: %s", error->message);
    }
    table_setup setup = {0};
    status = open_database(self, &setup, error);
    if (status != KW_OK) {
        return kw_fail(error, status, "--db: %s", error->message);
    }
    status = open_guard(self, error);
    /* Other instances may be serving a table that was there, and no trigger told them. */
    if (status == KW_OK && setup.seeded && !setup.created && given->feed == FEED_REDIS &&
        kw_changed_all(self->guard, NULL, error) != KW_OK) {
        service_log(error->message);
    }
    return status;
}

void service_close(service *self) {
    kw_guard_close(self->guard);
    kw_topk_close(self->rejected_keys);
    kw_feed_close(self->feed);
    kw_source_close(self->source);
    store_close(self->store);
    kw_cache_close(self->local_cache);
    kw_cache_close(self->cache);
}
