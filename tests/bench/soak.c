/* Ten minutes of lookups, batches, writes and rebuilds on SQLite and Redis, by threads that come
 * and go. It compares the process after two minutes, when the bounded tables are full, with the
 * end. */
#include "bench.h"
#include "stage.h"
#include "support/servers.h"

#include <keyweir/redis.h>

#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROWS 200000U
#define READERS 3
#define BATCH 16U

typedef struct worker {
    pthread_t thread;
    kw_guard *guard;
    kw_instant until;
    unsigned seed;
} worker;

static void *read_until(void *context) {
    worker *self = context;
    bench_keys keys = bench_keys_open(BATCH, 10);
    while (kw_now() < self->until) {
        const uint32_t draw = (uint32_t)rand_r(&self->seed);
        stage_keys_decimal(&keys, 1 + (draw % 2 == 0 ? draw / 2 % ROWS : draw));
        kw_result results[BATCH];
        (void)kw_get(self->guard, keys.keys[0].data, keys.keys[0].length, NULL, results, NULL);
        kw_result_release(results);
        (void)kw_get_many(self->guard, keys.keys, BATCH, NULL, results, NULL);
        for (size_t i = 0; i < BATCH; i++) {
            kw_result_release(&results[i]);
        }
    }
    bench_keys_close(&keys);
    return NULL;
}

static void write_until(worker *self, stage_table *table) {
    while (kw_now() < self->until) {
        char key[16];
        const int length =
            snprintf(key, sizeof key, "%u", 1 + (unsigned)rand_r(&self->seed) % ROWS);
        const int kind = rand_r(&self->seed) % 4;
        stage_table_run(table,
                        kind == 0 ? "DELETE FROM products WHERE id = %s"
                                  : "REPLACE INTO products VALUES (%s, 'Product', 1)",
                        key);
        if (kind != 1) { /* the rest only the feed reports */
            (void)kw_changed(self->guard, key, (size_t)length, NULL, NULL);
        }
        (void)nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static void run_for(kw_guard *guard, stage_table *table, int seconds) {
    static unsigned seeds;
    for (int second = 0; second < seconds; second++) {
        worker workers[READERS + 1];
        for (size_t i = 0; i <= READERS; i++) {
            workers[i] =
                (worker){.guard = guard, .until = kw_now() + KW_SECONDS(1), .seed = ++seeds};
            if (i < READERS && pthread_create(&workers[i].thread, NULL, read_until, &workers[i])) {
                abort();
            }
        }
        write_until(&workers[READERS], table);
        for (size_t i = 0; i < READERS; i++) {
            (void)pthread_join(workers[i].thread, NULL);
        }
    }
}

static double descriptors(void) {
    glob_t found;
    const size_t count = glob("/proc/self/fd/*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return (double)count;
}

void bench_soak(void) {
    stage_table table;
    stage_table_open(&table, STAGE_INTEGER, ROWS);
    test_server *server = test_redis_start(NULL);
    const kw_redis_options redis = {.size = sizeof redis, .url = server->url};
    kw_source *source = NULL;
    kw_feed *feed = NULL;
    kw_cache *cache = NULL;
    kw_error error;
    bench_check(kw_sqlite_source_open(&source, &table.options, &error), &error);
    bench_check(kw_sqlite_feed_open(&feed, &table.options, &error), &error);
    bench_check(kw_redis_cache_open(&cache, &redis, &error), &error);
    kw_guard *guard = stage_guard((kw_guard_options){.source = source,
                                                     .cache = cache,
                                                     .feed = feed,
                                                     .rebuild_every = KW_SECONDS(2),
                                                     .value_ttl = KW_SECONDS(20)});
    run_for(guard, &table, 120);
    const double memory = stage_process_status("VmRSS");
    const double threads = stage_process_status("Threads");
    const double files = descriptors();
    run_for(guard, &table, 480);

    const kw_stats stats = stage_stats(guard);
    bench_figure("lookups", (double)stats.lookups / MILLION, "million", bench_no_target());
    bench_figure("rebuilds", (double)stats.rebuilds, "", bench_no_target());
    bench_figure("failures", (double)stats.failed_answers, "", bench_at_most(0));
    bench_figure("memory", memory / 1024, "MiB", bench_no_target());
    bench_figure("more-memory", (stage_process_status("VmRSS") - memory) / 1024, "MiB",
                 bench_at_most(2));
    bench_figure("more-threads", stage_process_status("Threads") - threads, "", bench_at_most(0));
    bench_figure("more-descriptors", descriptors() - files, "", bench_at_most(0));
    kw_guard_close(guard);
    kw_cache_close(cache);
    kw_feed_close(feed);
    kw_source_close(source);
    test_server_stop(server);
    stage_table_close(&table);
}
