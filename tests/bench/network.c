/* Redis under many threads, and at a distance. Values have 100 bytes. */
#include "bench.h"
#include "stage.h"
#include "support/proxy.h"
#include "support/servers.h"

#include <keyweir/redis.h>

#include <hiredis.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define KEYS 2000U
#define MOST_THREADS 200U
#define DELAY_MILLISECONDS 5

typedef struct crowd crowd;

typedef struct member {
    crowd *crowd;
    pthread_t thread;
    size_t first_key;
    redisContext *redis;
    uint64_t hits;
} member;

struct crowd {
    bench_keys keys;
    kw_cache *cache;
    kw_guard *guard;
    size_t size;
    kw_duration span;
    bool (*get)(const member *self, kw_bytes key); /* returns whether it was a hit */
    atomic_bool stopping;
    member members[MOST_THREADS];
};

static bool get_through_guard(const member *self, kw_bytes key) {
    kw_result result;
    if (kw_get(self->crowd->guard, key.data, key.length, NULL, &result, NULL) != KW_OK) {
        return false;
    }
    const bool hit = result.layer == KW_LAYER_CACHE;
    kw_result_release(&result);
    return hit;
}

static bool get_through_hiredis(const member *self, kw_bytes key) {
    redisReply *const reply = bench_need(redisCommand(self->redis, "GET %b", key.data, key.length));
    const bool hit = reply->type == REDIS_REPLY_STRING;
    freeReplyObject(reply);
    return hit;
}

static void *keep_getting(void *argument) {
    member *const self = argument;
    const crowd *const all = self->crowd;
    uint64_t hits = 0;
    for (size_t i = self->first_key; !all->stopping; i++) {
        hits += all->get(self, all->keys.keys[i % KEYS]);
    }
    self->hits = hits;
    return NULL;
}

static uint64_t run_crowd(crowd *all) {
    all->stopping = false;
    for (size_t i = 0; i < all->size; i++) {
        member *const each = &all->members[i];
        each->crowd = all;
        each->first_key = i * KEYS / all->size;
        bench_check(pthread_create(&each->thread, NULL, keep_getting, each) == 0 ? KW_OK
                                                                                 : KW_ERR_MEMORY,
                    NULL);
    }
    (void)usleep((useconds_t)(all->span / 1000));
    all->stopping = true;
    uint64_t hits = 0;
    for (size_t i = 0; i < all->size; i++) {
        (void)pthread_join(all->members[i].thread, NULL);
        hits += all->members[i].hits;
    }
    return hits;
}

static uint64_t run_guards(void *all) {
    ((crowd *)all)->get = get_through_guard;
    return run_crowd(all);
}

static uint64_t run_clients(void *all) {
    ((crowd *)all)->get = get_through_hiredis;
    return run_crowd(all);
}

/* With every option at its default. The keys are not cached yet. */
static void open_crowd(crowd *all, const char *url) {
    static uint32_t rows = MILLION;
    const kw_source source = stage_counting_source(&rows);
    const kw_redis_options options = {.size = sizeof options, .url = url};
    kw_error error;
    bench_check(kw_redis_cache_open(&all->cache, &options, &error), &error);
    all->guard = stage_guard((kw_guard_options){.source = &source, .cache = all->cache});
    all->keys = bench_keys_open(KEYS, 10);
    stage_keys_decimal(&all->keys, 100000);
}

static void fill(const crowd *all) {
    (void)stage_get_each(all->guard, all->keys.keys, KEYS, KW_LAYER_DATABASE);
}

static void close_crowd(crowd *all) {
    kw_guard_close(all->guard);
    kw_cache_close(all->cache);
    bench_keys_close(&all->keys);
}

static void measure_threads(void) {
    static const char value[100] = "a value";
    static crowd all = {.size = 64, .span = KW_MILLISECONDS(300)};
    test_server *const server = test_redis_start(NULL);
    open_crowd(&all, server->url);
    fill(&all);
    for (size_t i = 0; i < all.size; i++) {
        all.members[i].redis = bench_need(redisConnect("127.0.0.1", server->port));
    }
    for (const kw_bytes *key = all.keys.keys; key < all.keys.keys + KEYS; key++) {
        freeReplyObject(bench_need(redisCommand(all.members[0].redis, "SETEX %b 300 %b", key->data,
                                                key->length, value, sizeof value)));
    }
    bench_contender racers[] = {{.name = "guard", .run = run_guards, .context = &all},
                                {.name = "hiredis", .run = run_clients, .context = &all}};
    bench_race(racers, 2);
    bench_time_ratio("vs-connection-each", &racers[1], &racers[0], bench_at_least(1.5));
    for (size_t i = 0; i < all.size; i++) {
        redisFree(all.members[i].redis);
    }
    close_crowd(&all);
    test_server_stop(server);
}

static void measure_distance(void) {
    static crowd all = {.size = MOST_THREADS, .span = KW_SECONDS(1)};
    test_server *const server = test_redis_start(NULL);
    test_proxy *const proxy = test_proxy_start(server->port);
    open_crowd(&all, test_proxy_url(proxy, server->url));
    fill(&all);
    test_proxy_delay(proxy, KW_MILLISECONDS(DELAY_MILLISECONDS));
    (void)run_guards(&all); /* in which the pool grows */

    const uint64_t connections = test_proxy_connections(proxy);
    all.span = bench_is_quick() ? KW_SECONDS(1) : KW_SECONDS(6);
    const kw_instant began = kw_now();
    const double hits = (double)run_guards(&all);
    const double rate = hits * 1e9 / (double)(kw_now() - began);
    const double possible = MOST_THREADS * 1000.0 / (2 * DELAY_MILLISECONDS);
    bench_figure("hits", rate, "/s", bench_at_least(0.8 * possible));
    bench_figure("reconnections", (double)(test_proxy_connections(proxy) - connections), "",
                 bench_at_most(0));
    close_crowd(&all);
    test_proxy_stop(proxy);
    test_server_stop(server);
}

static void measure_cold_fill(void) {
    static crowd all;
    test_server *const server = test_redis_start(NULL);
    test_proxy *const proxy = test_proxy_start(server->port);
    open_crowd(&all, test_proxy_url(proxy, server->url));
    fill(&all);
    stage_keys_decimal(&all.keys, 200000);
    const uint64_t before = test_proxy_round_trips(proxy);
    fill(&all);
    bench_figure("round-trips", (double)(test_proxy_round_trips(proxy) - before) / KEYS, "",
                 bench_at_most(2));
    close_crowd(&all);
    test_proxy_stop(proxy);
    test_server_stop(server);
}

void bench_network(void) {
    if (bench_group("network/redis/64-threads")) {
        measure_threads();
    }
    if (bench_group("network/redis/200-threads-5ms")) {
        measure_distance();
    }
    if (bench_group("network/redis/cold-fill")) {
        measure_cold_fill();
    }
}
