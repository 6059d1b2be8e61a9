/* End to end: wrk against the product service, with Redis and PostgreSQL, all on this machine.
 * Real lookups are of 10,000 cached products out of a million; junk keys hardly ever repeat. */
#include "bench.h"
#include "support/servers.h"

#include <hiredis.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOT_PRODUCTS 10000
#define SECONDS 3
#define ROUNDS 3

static const struct {
    const char *name;
    const char *flags[4];
} setups[] = {
    {"filter-off", {"--mode", "off"}},
    {"null-markers", {"--mode", "off", "--null-marker-ttl", "30s"}},
    {"guard", {"--mode", "enforce"}},
    {"local-tier", {"--mode", "enforce", "--local-cache", "64M"}},
};
/* With no junk and the filter off, the service is plain cache-aside: one GET for each lookup. */
enum { PLAIN = 0, GUARD = 2, LOCAL_TIER = 3 };
#define SETUPS (sizeof setups / sizeof *setups)

enum { RATE, P99, LOADS, MEMORY, WRONG, MEASURES };

typedef struct site {
    test_server *redis;
    test_server *service;
} site;

static FILE *start_command(const char *command) {
    return bench_need(popen(command, "re"));
}

/* A counter or a flag of /stats, as a number. */
static double service_stat(const site *at, const char *name) {
    char command[100];
    (void)snprintf(command, sizeof command, "curl -s http://127.0.0.1:%d/stats", at->service->port);
    FILE *reply = start_command(command);
    json_t *stats = json_loadf(reply, 0, NULL);
    (void)pclose(reply);
    const json_t *stat = json_object_get(stats, name);
    const double value = json_is_true(stat) ? 1 : json_number_value(stat);
    json_decref(stats);
    return value;
}

static double redis_mib(const site *at) {
    redisContext *redis = bench_need(redisConnect("127.0.0.1", at->redis->port));
    redisReply *info = bench_need(redisCommand(redis, "INFO memory"));
    const char *line = bench_need(strstr(info->str, "used_memory:"));
    const double bytes = strtod(line + strlen("used_memory:"), NULL);
    freeReplyObject(info);
    redisFree(redis);
    return bytes / 1048576;
}

static void flood(const site *at, int junk_percent, double figures[MEASURES]) {
    static int seed;
    char command[600];
    (void)snprintf(command, sizeof command,
                   "wrk -t8 -c8 -d%ds -s '" BENCH_SOURCE_DIR "/mix.lua' http://127.0.0.1:%d -- "
                   "%d %d %d",
                   SECONDS, at->service->port, junk_percent, HOT_PRODUCTS, ++seed);
    const double loads = service_stat(at, "database_loads");
    FILE *report = start_command(command);
    char line[256] = "";
    while (strncmp(line, "RESULT", 6) != 0) {
        (void)bench_need(fgets(line, sizeof line, report));
    }
    (void)pclose(report);
    char *rest = line + 6;
    const double requests = strtod(rest, &rest);
    figures[RATE] = requests / strtod(rest, &rest) / 1000;
    figures[P99] = strtod(rest, &rest) / 1000;
    figures[WRONG] = strtod(rest, &rest);
    figures[LOADS] = 1000 * (service_stat(at, "database_loads") - loads) / requests;
    figures[MEMORY] = redis_mib(at);
}

static site start_site(const test_server *postgres, test_server *redis, const char *products,
                       const char *const flags[4]) {
    site at = {.redis = redis};
    const int port = test_free_port();
    char address[32];
    (void)snprintf(address, sizeof address, "127.0.0.1:%d", port);
    const char *const arguments[] = {
        PRODUCT_SERVICE, "--listen",    address,  "--db",   postgres->url, "--seed", products,
        "--cache",       at.redis->url, flags[0], flags[1], flags[2],      flags[3], NULL};
    at.service = test_program_start(arguments, port);
    while (service_stat(&at, "filter_trusted") == 0) {
        (void)usleep(100000);
    }
    return at;
}

static site open_site(const test_server *postgres, size_t setup) {
    const site at = start_site(postgres, test_redis_start(NULL), "1000000", setups[setup].flags);
    char command[128];
    (void)snprintf(command, sizeof command,
                   "curl -s 'http://127.0.0.1:%d/products/[1-%d]' >/dev/null", at.service->port,
                   HOT_PRODUCTS);
    (void)pclose(start_command(command));
    return at;
}

static void measure(const site sites[SETUPS], int junk_percent) {
    static const char *const rows[MEASURES][2] = {{"requests", "k/s"},
                                                  {"real-p99", "ms"},
                                                  {"database-loads", "/1000"},
                                                  {"redis-memory", "MiB"},
                                                  {"wrong-or-refused", ""}};
    double samples[SETUPS][MEASURES][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t setup = 0; setup < SETUPS; setup++) {
            double figures[MEASURES];
            flood(&sites[setup], junk_percent, figures);
            for (size_t i = 0; i < MEASURES; i++) {
                samples[setup][i][round] = figures[i];
            }
        }
    }
    double gains[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        gains[round] = samples[LOCAL_TIER][RATE][round] / samples[PLAIN][RATE][round];
    }
    (void)bench_group("service/%d%%-junk", junk_percent);
    bench_samples("local-tier-over-cache-aside", gains, ROUNDS, "x",
                  junk_percent == 0 ? bench_at_least(1.5) : bench_no_target());
    for (size_t setup = 0; setup < SETUPS; setup++) {
        (void)bench_group("service/%d%%-junk/%s", junk_percent, setups[setup].name);
        for (size_t i = 0; i < MEASURES; i++) {
            bench_samples(rows[i][0], samples[setup][i], ROUNDS, rows[i][1], bench_no_target());
        }
    }
}

static double ask_postgres(const test_server *postgres, const char *query) {
    char command[600];
    (void)snprintf(command, sizeof command, "psql -XAtq '%s' -c \"%s\"", postgres->url, query);
    FILE *reply = start_command(command);
    char line[64] = "";
    const double value = fgets(line, sizeof line, reply) != NULL ? strtod(line, NULL) : 0;
    (void)pclose(reply);
    return value;
}

static double fleet_stat(const site *fleet, size_t count, const char *name) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += service_stat(&fleet[i], name);
    }
    return sum;
}

/* What so many instances cost the database and the cache, when idle and for each changed row. */
static void measure_cost(const test_server *postgres, const site *fleet, size_t count) {
    static const char transactions[] = "SELECT sum(xact_commit) FROM pg_stat_database";
    enum { ROWS = 1000, IDLE_SECONDS = 5 };
    (void)sleep(2); /* the server's counters run up to a second behind */
    const double before = ask_postgres(postgres, transactions);
    const kw_instant start = kw_now();
    (void)sleep(IDLE_SECONDS);
    const double made = ask_postgres(postgres, transactions) - before;
    bench_figure("idle-transactions", made * 1e9 / (double)(kw_now() - start), "/s",
                 bench_no_target());
    /* Of each instance's connections, one is the service's own, for writes. */
    const double connections = ask_postgres(postgres, "SELECT count(*) - 1 FROM pg_stat_activity"
                                                      " WHERE backend_type = 'client backend'");
    bench_figure("idle-connections", connections - (double)count, "", bench_no_target());

    const double calls = fleet_stat(fleet, count, "cache_calls");
    const double heard = fleet_stat(fleet, count, "feed_changes");
    (void)ask_postgres(postgres, "UPDATE products SET price_cents = price_cents + 1");
    while (fleet_stat(fleet, count, "feed_changes") < heard + (double)(ROWS * count) ||
           fleet_stat(fleet, count, "dirty_keys") > 0) {
        (void)usleep(100000);
    }
    bench_figure("log-reads-for-a-changed-row",
                 (fleet_stat(fleet, count, "feed_changes") - heard) / ROWS, "", bench_no_target());
    bench_figure("cache-removes-for-a-changed-row",
                 (fleet_stat(fleet, count, "cache_calls") - calls) / ROWS, "", bench_no_target());
}

static void measure_fleets(void) {
    enum { MOST = 16 };
    test_server *postgres = test_postgres_start(NULL);
    test_server *redis = test_redis_start(NULL);
    site fleet[MOST];
    size_t count = 0;
    for (size_t wanted = 1; wanted <= MOST; wanted *= 4) {
        for (; count < wanted; count++) {
            fleet[count] = start_site(postgres, redis, "1000", setups[GUARD].flags);
        }
        if (bench_group("service/cost/%zu-instances", count)) {
            measure_cost(postgres, fleet, count);
        }
    }
    for (size_t i = 0; i < count; i++) {
        test_server_stop(fleet[i].service);
    }
    test_server_stop(redis);
    test_server_stop(postgres);
}

static void measure_floods(void) {
    test_server *postgres = test_postgres_start(NULL);
    site sites[SETUPS];
    for (size_t setup = 0; setup < SETUPS; setup++) {
        sites[setup] = open_site(postgres, setup);
    }
    static const int junk_percents[] = {0, 50, 99};
    for (size_t i = 0; i < 3; i++) {
        if (bench_wants("service/%d%%-junk", junk_percents[i])) {
            measure(sites, junk_percents[i]);
        }
    }
    for (size_t setup = 0; setup < SETUPS; setup++) {
        test_server_stop(sites[setup].service);
        test_server_stop(sites[setup].redis);
    }
    test_server_stop(postgres);
}

void bench_service(void) {
    if (bench_is_quick()) {
        return;
    }
    if (bench_wants("service/0%%-junk") || bench_wants("service/50%%-junk") ||
        bench_wants("service/99%%-junk")) {
        measure_floods();
    }
    if (bench_wants("service/cost")) {
        measure_fleets();
    }
}
