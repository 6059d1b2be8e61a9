/* Each feed: how fast a follower works off a backlog, what it costs when idle, and what a writer
 * pays. The guard has the memory cache, so every change is also marked dirty and removed. */
#include "bench.h"
#include "stage.h"
#include "support/mariadb.h"
#include "support/proxy.h"
#include "support/servers.h"
#include "support/sql.h"

#include <keyweir/memory.h>
#include <keyweir/mysql.h>
#include <keyweir/postgres.h>
#include <keyweir/redis.h>

#include <libpq-fe.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BACKLOG 200000U
#define SINGLE_WRITES 2000U
#define IDLE_TABLES 30

typedef struct field {
    kw_feed *feed;
    kw_guard *guard;
    atomic_bool held; /* the follower is being kept from the feed */
    kw_feed wrapper;
    void (*write)(struct field *on, uint32_t first, uint32_t count); /* in one statement */
    const char *table;
    uint32_t next_id;
    stage_table sqlite;
    PGconn *postgres;
    test_sql *mysql;
} field;

static void write_sqlite(field *on, uint32_t first, uint32_t count) {
    stage_table_run(&on->sqlite,
                    "WITH RECURSIVE n(i) AS (SELECT %u UNION ALL SELECT i + 1 FROM n LIMIT %u) "
                    "INSERT INTO %s SELECT i, 'Product ' || i, 1 FROM n",
                    first, count, on->table);
}

static void run_postgres(field *on, const char *sql) {
    PGresult *result = PQexec(on->postgres, sql);
    kw_error error;
    if (PQresultStatus(result) != PGRES_COMMAND_OK) {
        bench_check(kw_fail(&error, KW_ERR_IO, "%s", PQerrorMessage(on->postgres)), &error);
    }
    PQclear(result);
}

static void write_postgres(field *on, uint32_t first, uint32_t count) {
    char sql[200];
    (void)snprintf(sql, sizeof sql,
                   "INSERT INTO %s SELECT i, 'Product ' || i, 1 FROM generate_series(%u, %u) i",
                   on->table, first, first + count - 1);
    run_postgres(on, sql);
}

static void write_mysql(field *on, uint32_t first, uint32_t count) {
    test_sql_run(on->mysql,
                 count == 1
                     ? "INSERT INTO %s VALUES (%u, 'Product', 1)"
                     : "INSERT INTO %s SELECT %u + n, 'Product', 1 FROM numbers WHERE n < %u",
                 on->table, first, count);
}

static void write_stream(field *on, uint32_t first, uint32_t count) {
    bench_keys keys = bench_keys_open(count, 10);
    stage_keys_decimal(&keys, first);
    kw_error error;
    bench_check(on->feed->publish(on->feed->context, keys.keys, count, KW_CHANGE_WRITE,
                                  kw_now() + KW_SECONDS(30), &error),
                &error);
    bench_keys_close(&keys);
}

static uint64_t write_rows(field *on, uint32_t statements, uint32_t rows_each) {
    for (uint32_t i = 0; i < statements; i++, on->next_id += rows_each) {
        on->write(on, on->next_id + 1, rows_each);
    }
    return (uint64_t)statements * rows_each;
}

static kw_status poll_unless_held(void *context, kw_poll *poll, kw_error *error) {
    field *on = context;
    return on->held ? KW_OK : on->feed->poll(on->feed->context, poll, error);
}

static double changes_per_second(field *on) {
    on->held = true;
    const uint64_t before = stage_stats(on->guard).feed_changes;
    (void)write_rows(on, 1, BACKLOG);
    const kw_instant start = kw_now();
    on->held = false;
    const kw_call fresh = {.size = sizeof fresh, .timeout = KW_SECONDS(60), .flags = KW_FRESH};
    kw_error error;
    bench_check(kw_get_many(on->guard, NULL, 0, &fresh, NULL, &error), &error);
    const kw_duration took = kw_now() - start;
    return (double)(stage_stats(on->guard).feed_changes - before) * 1e9 / (double)took;
}

static double cpu_seconds(void) {
    struct timespec used;
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void measure_follower(field *on) {
    uint32_t rows = MILLION;
    const kw_source source = stage_counting_source(&rows);
    kw_cache *cache = NULL;
    kw_error error;
    bench_check(kw_memory_cache_open(&cache, NULL, &error), &error);
    on->wrapper = (kw_feed){.size = sizeof on->wrapper, .context = on, .poll = poll_unless_held};
    on->guard =
        stage_guard((kw_guard_options){.source = &source, .cache = cache, .feed = &on->wrapper});

    const unsigned seconds = bench_is_quick() ? 1 : 5;
    const double before = cpu_seconds();
    (void)sleep(seconds);
    bench_figure("idle", 100 * (cpu_seconds() - before) / seconds, "% core",
                 bench_at_most(on->mysql != NULL ? 1 : 0.5));

    double rates[5];
    const size_t rounds = bench_is_quick() ? 1 : 5;
    for (size_t i = 0; i < rounds; i++) {
        rates[i] = changes_per_second(on) / 1000;
    }
    bench_samples("applied", rates, rounds, "k/s", bench_at_least(on->mysql != NULL ? 100 : 200));
    kw_guard_close(on->guard);
    kw_cache_close(cache);
}

static void use_triggers(void *context, size_t round) {
    (void)round;
    ((field *)context)->table = "products";
}

static void use_no_triggers(void *context, size_t round) {
    (void)round;
    ((field *)context)->table = "plain";
}

static uint64_t write_singly(void *context) {
    return write_rows(context, SINGLE_WRITES, 1);
}

static uint64_t write_in_bulk(void *context) {
    return write_rows(context, 1, 20000);
}

static void race_writers(field *on, uint64_t (*write)(void *), bench_target target) {
    bench_contender racers[] = {
        {.name = "with-triggers", .prepare = use_triggers, .run = write, .context = on},
        {.name = "without", .prepare = use_no_triggers, .run = write, .context = on}};
    bench_race_briefly(racers, 2, bench_is_quick() ? 3 : 9);
    bench_time_ratio("of-without", &racers[0], &racers[1], target);
}

static void measure_database(field *on, const char *name, bench_target bulk) {
    on->table = "products";
    if (bench_group("feed/%s/follower", name)) {
        measure_follower(on);
    }
    if (bench_group("feed/%s/insert", name)) {
        race_writers(on, write_singly, bench_no_target());
    }
    if (bench_group("feed/%s/bulk-insert", name)) {
        race_writers(on, write_in_bulk, bulk);
    }
    kw_feed_close(on->feed);
}

static void measure_sqlite(void) {
    field on = {.write = write_sqlite, .next_id = 1};
    stage_table_open(&on.sqlite, STAGE_INTEGER, 1);
    stage_table_run(&on.sqlite, "CREATE TABLE plain(id INTEGER PRIMARY KEY, name, price_cents)");
    kw_error error;
    bench_check(kw_sqlite_feed_open(&on.feed, &on.sqlite.options, &error), &error);
    measure_database(&on, "sqlite", bench_no_target());
    stage_table_close(&on.sqlite);
}

typedef struct sessions {
    int count;
    double cpu_seconds;
} sessions;

/* The adapter's sessions, which are processes of this host. */
static sessions our_sessions(field *on) {
    PGresult *pids =
        PQexec(on->postgres, "SELECT pid FROM pg_stat_activity WHERE application_name = 'keyweir'");
    sessions found = {.count = PQntuples(pids)};
    for (int row = 0; row < found.count; row++) {
        clockid_t clock = 0;
        struct timespec used;
        if (clock_getcpuclockid((pid_t)strtol(PQgetvalue(pids, row, 0), NULL, 10), &clock) == 0 &&
            clock_gettime(clock, &used) == 0) {
            found.cpu_seconds += (double)used.tv_sec + (double)used.tv_nsec / 1e9;
        }
    }
    PQclear(pids);
    return found;
}

typedef struct guarded {
    kw_source *source;
    kw_feed *feed;
    kw_guard *guard;
} guarded;

static guarded guard_table(field *on, const char *url, int number, bool shared) {
    char name[32];
    char sql[100];
    (void)snprintf(name, sizeof name, "%s_%d", shared ? "shared" : "apart", number);
    (void)snprintf(sql, sizeof sql, "CREATE TABLE %s(LIKE plain INCLUDING ALL)", name);
    run_postgres(on, sql);
    const kw_postgres_options options = {.size = sizeof options,
                                         .url = url,
                                         .table = name,
                                         .key_column = "id",
                                         .value_expression = "name",
                                         .keep_installed = true,
                                         .share_connections = shared};
    guarded table = {0};
    kw_error error;
    bench_check(kw_postgres_source_open(&table.source, &options, &error), &error);
    bench_check(kw_postgres_feed_open(&table.feed, &options, &error), &error);
    table.guard = stage_guard((kw_guard_options){.source = table.source, .feed = table.feed});
    return table;
}

/* Each round trip of the adapter is one transaction. A full run spans one pruning of each log. */
static void measure_idle_tables(field *on, const test_server *server, bool shared) {
    test_proxy *proxy = test_proxy_start(server->port);
    guarded tables[IDLE_TABLES];
    for (int i = 0; i < IDLE_TABLES; i++) {
        tables[i] = guard_table(on, test_proxy_url(proxy, server->url), i, shared);
    }
    (void)sleep(1);
    const unsigned seconds = bench_is_quick() ? 1 : 10;
    const sessions before = our_sessions(on);
    const uint64_t trips = test_proxy_round_trips(proxy);
    (void)sleep(seconds);
    const double rate = (double)(test_proxy_round_trips(proxy) - trips) / seconds;
    const sessions after = our_sessions(on);
    bench_figure("connections", after.count, "", shared ? bench_at_most(4) : bench_no_target());
    bench_figure("transactions", rate, "/s", shared ? bench_at_most(50) : bench_no_target());
    bench_figure("server", 100 * (after.cpu_seconds - before.cpu_seconds) / seconds, "% core",
                 bench_no_target());
    for (int i = 0; i < IDLE_TABLES; i++) {
        kw_guard_close(tables[i].guard);
        kw_feed_close(tables[i].feed);
        kw_source_close(tables[i].source);
    }
    test_proxy_stop(proxy);
}

static void measure_postgres(void) {
    test_server *server = test_postgres_start(NULL);
    field on = {.write = write_postgres, .postgres = bench_need(PQconnectdb(server->url))};
    run_postgres(&on, "CREATE TABLE products(id bigint PRIMARY KEY, name text, price_cents bigint);"
                      "CREATE TABLE plain(LIKE products INCLUDING ALL)");
    const kw_postgres_options options = {.size = sizeof options,
                                         .url = server->url,
                                         .table = "products",
                                         .key_column = "id",
                                         .keep_installed = true};
    kw_error error;
    bench_check(kw_postgres_feed_open(&on.feed, &options, &error), &error);
    measure_database(&on, "postgres", bench_at_most(3));
    if (bench_group("feed/postgres/30-idle-tables/shared")) {
        measure_idle_tables(&on, server, true);
    }
    if (bench_group("feed/postgres/30-idle-tables/apart")) {
        measure_idle_tables(&on, server, false);
    }
    PQfinish(on.postgres);
    test_server_stop(server);
}

static double cpu_seconds_of(const test_server *server) {
    clockid_t clock = 0;
    struct timespec used = {0, 0};
    (void)clock_getcpuclockid(server->pid, &clock);
    (void)clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static double mysql_figure(field *on, const char *name) {
    test_sql_run(on->mysql, "SHOW GLOBAL STATUS LIKE '%s'", name);
    return strtod(strchr(test_sql_rows(on->mysql), '|') + 1, NULL);
}

/* Each statement is a transaction of its own. */
static void measure_idle_mysql(field *on, const test_server *server, int count) {
    guarded tables[IDLE_TABLES];
    for (int i = 0; i < count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "idle_%d", i);
        test_sql_run(on->mysql, "CREATE TABLE IF NOT EXISTS %s LIKE plain", name);
        const kw_mysql_options options = {.size = sizeof options,
                                          .url = server->url,
                                          .table = name,
                                          .key_column = "id",
                                          .value_expression = "name",
                                          .keep_installed = true,
                                          .share_connections = count > 1};
        kw_error error;
        bench_check(kw_mysql_source_open(&tables[i].source, &options, &error), &error);
        bench_check(kw_mysql_feed_open(&tables[i].feed, &options, &error), &error);
        tables[i].guard =
            stage_guard((kw_guard_options){.source = tables[i].source, .feed = tables[i].feed});
    }
    (void)sleep(1);
    const unsigned seconds = bench_is_quick() ? 1 : 10;
    const double statements = mysql_figure(on, "Questions");
    const double cpu = cpu_seconds_of(server);
    (void)sleep(seconds);
    bench_figure("server", 100 * (cpu_seconds_of(server) - cpu) / seconds, "% core",
                 bench_no_target());
    bench_figure("transactions", (mysql_figure(on, "Questions") - statements - 1) / seconds, "/s",
                 count > 1 ? bench_at_most(50) : bench_no_target());
    bench_figure("connections", mysql_figure(on, "Threads_connected") - 1, "", bench_at_most(4));
    for (int i = 0; i < count; i++) {
        kw_guard_close(tables[i].guard);
        kw_feed_close(tables[i].feed);
        kw_source_close(tables[i].source);
    }
}

static void measure_mysql(void) {
    test_server *server =
        test_mariadb_start((const char *[]){"--innodb-buffer-pool-size=256M", NULL});
    field on = {.write = write_mysql, .mysql = test_sql_open(server->url)};
    test_sql_run(on.mysql,
                 "CREATE TABLE products(id BIGINT PRIMARY KEY, name TEXT, price_cents BIGINT);"
                 "CREATE TABLE plain LIKE products; CREATE TABLE numbers(n INT PRIMARY KEY);"
                 "INSERT INTO numbers WITH RECURSIVE up(n) AS"
                 " (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 499)"
                 " SELECT high.n * 500 + low.n FROM up high, up low");
    if (bench_group("feed/mysql/1-idle-table")) {
        measure_idle_mysql(&on, server, 1);
    }
    if (bench_group("feed/mysql/30-idle-tables/shared")) {
        measure_idle_mysql(&on, server, IDLE_TABLES);
    }
    const kw_mysql_options options = {.size = sizeof options,
                                      .url = server->url,
                                      .table = "products",
                                      .key_column = "id",
                                      .keep_installed = true};
    kw_error error;
    bench_check(kw_mysql_feed_open(&on.feed, &options, &error), &error);
    measure_database(&on, "mysql", bench_no_target());
    test_sql_close(on.mysql);
    test_server_stop(server);
}

static void measure_stream(void) {
    test_server *server = test_redis_start(NULL);
    field on = {.write = write_stream};
    const kw_redis_options options = {.size = sizeof options, .url = server->url, .stream = "feed"};
    kw_error error;
    bench_check(kw_redis_feed_open(&on.feed, &options, &error), &error);
    if (bench_group("feed/redis/follower")) {
        measure_follower(&on);
    }
    if (bench_group("feed/redis/publish")) {
        bench_contender racer = {.name = "one-key", .run = write_singly, .context = &on};
        bench_race_briefly(&racer, 1, 3);
    }
    kw_feed_close(on.feed);
    test_server_stop(server);
}

void bench_feeds(void) {
    if (bench_wants("feed/sqlite")) {
        measure_sqlite();
    }
    if (bench_wants("feed/postgres")) {
        measure_postgres();
    }
    if (bench_wants("feed/mysql")) {
        measure_mysql();
    }
    if (bench_wants("feed/redis")) {
        measure_stream();
    }
}
