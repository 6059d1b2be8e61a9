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
enum { PLAIN = 0, LOCAL_TIER = 3 };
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

static site open_site(const test_server *postgres, size_t setup) {
    site at = {.redis = test_redis_start(NULL)};
    const int port = test_free_port();
    char address[32];
    (void)snprintf(address, sizeof address, "127.0.0.1:%d", port);
    const char *const *flags = setups[setup].flags;
    const char *const arguments[] = {
        PRODUCT_SERVICE, "--listen",    address,  "--db",   postgres->url, "--seed", "1000000",
        "--cache",       at.redis->url, flags[0], flags[1], flags[2],      flags[3], NULL};
    at.service = test_program_start(arguments, port);
    while (service_stat(&at, "filter_trusted") == 0) {
        (void)usleep(100000);
    }
    char command[128];
    (void)snprintf(command, sizeof command, "curl -s 'http://%s/products/[1-%d]' >/dev/null",
                   address, HOT_PRODUCTS);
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

void bench_service(void) {
    if (bench_is_quick()) {
        return;
    }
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
