/* A cache server fails under a warm guard, rows change meanwhile, and it comes back with the old
 * entries. The database is healthy, so every lookup must get its answer. */
#include "open_cache.h"
#include "rig.h"
#include "support/cache_conformance.h"
#include "support/redis_cli.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#define PATIENCE KW_SECONDS(10)
#define PASSWORD "open-sesame"
#define LOGIN "AUTH " PASSWORD "\n"

enum { WITNESSES = 32 };

typedef struct fault {
    void (*begin)(void);
    void (*end)(void);
    const char *complaint; /* part of the error that opens the breaker, if one does */
    bool with_stream;      /* Redis is the feed as well */
} fault;

static test_server *server;

static void hang(void) {
    test_server_pause(server);
}

static void resume(void) {
    test_server_resume(server);
}

static void restart(void) {
    test_server_restart(server);
}

static void save_and_die(void) {
    assert_true(test_redis_says(server, LOGIN "SAVE", "OK\nOK"));
    test_server_kill(server);
}

static void configure(const char *setting) {
    assert_string_equal(test_redis_cli(server, LOGIN "CONFIG SET %s", setting), "OK\nOK");
}

static void load_at_full_speed(void) {
    configure("key-load-delay 0");
}

/* Enough keys to load for a minute, at start_redis's delay. */
static void restart_and_load_slowly(void) {
    test_redis_cli(server, LOGIN "EVAL \"for i = 1, 20000 do "
                                 "redis.call('SET', i, string.rep('x', 200)) end\" 0");
    save_and_die();
    restart();
}

static void run_out_of_memory(void) {
    configure("maxmemory 1");
}

static void regain_memory(void) {
    configure("maxmemory 0");
}

/* Of a port that this test holds and where nothing listens, so that the data stays. */
static void become_a_replica(void) {
    test_redis_cli(server, LOGIN "REPLICAOF 127.0.0.1 %d", test_free_port());
}

static void become_a_primary(void) {
    test_redis_cli(server, LOGIN "REPLICAOF NO ONE");
}

static void change_the_password(void) {
    test_redis_cli(server, LOGIN "CONFIG SET requirepass other\nCLIENT KILL TYPE normal");
}

static void restore_the_password(void) {
    test_redis_cli(server, "AUTH other\nCONFIG SET requirepass " PASSWORD);
}

/* On SIGUSR1, memcached leaves its items in its -e file, for a start in a later second. */
static void shut_down_keeping_items(void) {
    kill(server->pid, SIGUSR1);
    waitpid(server->pid, NULL, 0);
    server->pid = 0;
    const time_t stopped = time(NULL);
    assert_eventually(time(NULL) > stopped);
}

/* Entries that the guard does not know of. They show that a server came back with what it had. */
static bool for_each_witness(kw_cache *cache, bool adding) {
    bool all = true;
    for (int i = 0; i < WITNESSES; i++) {
        char key[32];
        snprintf(key, sizeof key, "witness-%d", i);
        all &= (adding ? cache_add_text(cache, key, key)
                       : cache_compare(cache, text_bytes(key), text_bytes(key))) == KW_OK;
    }
    return all;
}

/* While the feed is down, keys that the filter rejects may be refused as busy. */
static traffic serve(rig *setup, const fault *trouble) {
    traffic seen = rig_traffic(setup, PATIENCE, 0);
    assert_true(seen.unanswered == 0 || trouble->with_stream);
    return seen;
}

static bool breaker_has_opened(rig *setup, const fault *trouble) {
    serve(setup, trouble);
    return rig_stats(setup).breaker_open;
}

static void live_through(const fault *trouble, const char *url, const kw_feed *feed) {
    rig setup;
    rig_prepare(&setup, NULL, open_cache(url));
    if (feed != NULL) {
        rig_use_feed(&setup, feed);
    }
    rig_start(&setup);
    assert_true(for_each_witness(setup.cache, true));

    const uint64_t earlier_errors = rig_stats(&setup).cache_errors;
    trouble->begin();
    serve(&setup, trouble);
    if (trouble->complaint != NULL) {
        assert_eventually(breaker_has_opened(&setup, trouble));
        assert_int_equal(serve(&setup, trouble).cache_calls, 0);
        assert_eventually(strstr(rig_stats(&setup).cache_error, trouble->complaint) != NULL);
        assert_null(strstr(rig_stats(&setup).cache_error, PASSWORD));
    }
    rig_change(&setup);
    serve(&setup, trouble);
    assert_true(rig_stats(&setup).cache_errors > earlier_errors);

    trouble->end();
    rig_await_recovery(&setup);
    assert_eventually(for_each_witness(setup.cache, false));
    rig_change(&setup);
    rig_await_recovery(&setup);
    rig_close(&setup);
}

/* As a plain program, so that a restart does not wait for the data to load. */
static void start_redis(void) {
    const int port = test_free_port();
    char port_text[8];
    snprintf(port_text, sizeof port_text, "%d", port);
    // clang-format off
    const char *argv[] = {
        "redis-server", "--bind", "127.0.0.1", "--port", port_text, "--requirepass", PASSWORD,
        "--save", "", "--rdbcompression", "no",
        "--key-load-delay", "3000", "--loading-process-events-interval-bytes", "1024", NULL};
    // clang-format on
    server = test_program_start(argv, port);
}

static void on_redis(void **state) {
    const fault *trouble = *state;
    start_redis();
    char url[64];
    snprintf(url, sizeof url, "redis://:" PASSWORD "@127.0.0.1:%d", server->port);
    kw_feed *feed = NULL;
    if (trouble->with_stream) {
        const kw_redis_options options = {.size = sizeof options, .url = url, .stream = "changes"};
        assert_ok(kw_redis_feed_open(&feed, &options, NULL), NULL);
    }
    live_through(trouble, url, feed);
    kw_feed_close(feed);
    test_server_stop(server);
}

static void on_one_of_two_memcached(void **state) {
    server = test_memcached_start((const char *[]){"-e", "items", NULL});
    test_server *healthy = test_memcached_start(NULL);
    char url[400];
    snprintf(url, sizeof url, "%s,127.0.0.1:%d", server->url, healthy->port);
    live_through(*state, url, NULL);
    test_server_stop(healthy);
    test_server_stop(server);
}

#define FAULT(title, runner, ...)                                                                  \
    {                                                                                              \
        .name = (title), .test_func = (runner), .initial_state = &(fault) {                        \
            .begin = __VA_ARGS__                                                                   \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FAULT("redis hung", on_redis, hang, resume, .complaint = "time"),
        FAULT("redis killed", on_redis, save_and_die, restart, .complaint = "refused"),
        FAULT("redis out of memory", on_redis, run_out_of_memory, .end = regain_memory),
        FAULT("redis read-only", on_redis, become_a_replica, .end = become_a_primary),
        FAULT("redis loading", on_redis, restart_and_load_slowly, load_at_full_speed,
              .complaint = "LOADING"),
        FAULT("redis refusing the password", on_redis, change_the_password, restore_the_password,
              .complaint = "WRONGPASS"),
        FAULT("redis hung, feed and all", on_redis, hang, resume, .with_stream = true),
        FAULT("redis killed, feed and all", on_redis, save_and_die, restart, .with_stream = true),
        FAULT("redis read-only, feed and all", on_redis, become_a_replica, become_a_primary,
              .with_stream = true),
        FAULT("memcached down", on_one_of_two_memcached, shut_down_keeping_items, .end = restart),
        FAULT("memcached hung", on_one_of_two_memcached, hang, .end = resume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
