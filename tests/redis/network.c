/* A server at a distance: delay, silence, and callers who share connections. */
#include "fixture.h"

#include "support/cut_replies.h"
#include "support/proxy.h"
#include "support/redis_cluster.h"
#include "support/redis_tls.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CACHE_TIMEOUT KW_MILLISECONDS(100) /* the guard's default */
#define PATIENT KW_SECONDS(30)

static test_server *server;
static test_proxy *proxy;
static kw_cache *cache;
static kw_error error;

static int set_up(void **state) {
    (void)state;
    test_redis_cli(server, "FLUSHALL\nSET k v\nSET a apple\nSET b banana");
    proxy = test_proxy_start(server->port);
    cache = NULL;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kw_cache_close(cache);
    test_proxy_stop(proxy);
    return 0;
}

static void connect_with(uint32_t max_connections) {
    kw_redis_options options = options_for(test_proxy_url(proxy, server->url));
    options.max_connections = max_connections;
    cache = open_cache_with(&options);
    assert_cached(cache, "k", "v");
}

/* Each call has time for a round trip, and none for connecting as well. */
static void assert_hits_come(const char *url) {
    cache = open_cache(url);
    assert_int_equal(try_on(cache, cache->get, CACHE_TIMEOUT, &error), KW_ERR_TIMEOUT);
    assert_eventually(try_on(cache, cache->get, CACHE_TIMEOUT, &error) == KW_OK);
}

static void hits_come_at_30_ms(void **state) {
    (void)state;
    test_proxy_delay(proxy, KW_MILLISECONDS(30));
    assert_hits_come(test_proxy_url(proxy, server->url));
}

static void hits_come_with_a_login_and_a_database(void **state) {
    (void)state;
    test_redis_cli(server, "ACL SETUSER app on >pw ~* +@all\nSELECT 3\nSET k v");
    char url[64];
    snprintf(url, sizeof url, "redis://app:pw@127.0.0.1:%d/3", test_proxy_port(proxy));
    test_proxy_delay(proxy, KW_MILLISECONDS(15));
    assert_hits_come(url);
}

static void max_wait_does_not_limit_connecting(void **state) {
    (void)state;
    kw_redis_options options = options_for(test_proxy_url(proxy, server->url));
    options.max_connections = 1;
    options.max_wait = KW_MILLISECONDS(5);
    test_proxy_delay(proxy, KW_MILLISECONDS(30));
    cache = open_cache_with(&options);
    assert_ok(try_on(cache, cache->get, PATIENT, &error), &error);
}

static void reach_through_proxy(const test_server *other, kw_duration delay) {
    test_proxy_stop(proxy);
    proxy = test_proxy_start(other->port);
    test_proxy_delay(proxy, delay);
}

static void hits_come_with_tls(void **state) {
    (void)state;
    test_server *secure = test_redis_launch(HAS_TLS, NULL, NULL);
    test_redis_cli(secure, "SET k v");
    reach_through_proxy(secure, KW_MILLISECONDS(20));
    assert_hits_come(test_proxy_url(proxy, secure->url));
    test_server_stop(secure);
}

/* Neither the slot map nor the reply fits into half of a call's time, nor both into all of it. */
static void hits_come_from_a_distant_cluster_whose_first_seed_is_silent(void **state) {
    (void)state;
    test_server *node = test_redis_start((const char *[]){"--cluster-enabled", "yes", NULL});
    test_cluster_assign(node, 0, 1);
    reach_through_proxy(node, KW_MILLISECONDS(30));
    test_redis_await(node, "CLUSTER INFO", "cluster_state:ok");
    test_redis_cli(node, "SET k v\nCONFIG SET cluster-announce-port %d", test_proxy_port(proxy));
    test_proxy *silent = test_proxy_start(node->port);
    test_proxy_silence(silent, true);
    char url[96];
    snprintf(url, sizeof url, "redis+cluster://127.0.0.1:%d,127.0.0.1:%d", test_proxy_port(silent),
             test_proxy_port(proxy));
    assert_hits_come(url);
    test_proxy_stop(silent);
    test_server_stop(node);
}

static void a_cold_fill_takes_two_round_trips(void **state) {
    (void)state;
    connect_with(0);
    const uint64_t before = test_proxy_round_trips(proxy);
    bool added = false;
    assert_int_equal(offer(cache, "cold", &added), KW_ABSENT);
    assert_true(added);
    assert_ok(cache_swap_text(cache, "cold", "lease", "value"), NULL);
    assert_int_equal(test_proxy_round_trips(proxy) - before, 2);
}

static kw_feed *another_feed(void) {
    return open_feed(test_proxy_url(proxy, server->url));
}

static void no_cut_in_a_reply_hides_a_change(void **state) {
    (void)state;
    kw_feed *feed = open_feed(server->url);
    recorded_poll reader = {0};
    assert_caught_up(&reader, feed);
    for (int id = 1; id <= 100; id++) {
        char key[16];
        snprintf(key, sizeof key, "%d", id);
        publish(feed, key);
    }
    kw_feed_close(feed);
    assert_cuts_hide_no_change(proxy, another_feed, &reader, 100);
    recorded_poll_clear(&reader);
}

/* A get on a thread of its own. */
typedef struct caller {
    pthread_t thread;
    cache_call call;
    kw_status status;
} caller;

static void *run_caller(void *argument) {
    caller *const self = argument;
    self->status = cache->get(cache->context, &self->call.request, NULL);
    return NULL;
}

static void start_caller(caller *self, const char *key, kw_duration timeout) {
    self->call = cache_call_make(text_bytes(key), text_bytes(""));
    self->call.request.deadline = kw_now() + timeout;
    assert_int_equal(pthread_create(&self->thread, NULL, run_caller, self), 0);
}

static void assert_caller_found(caller *self, const char *value) {
    pthread_join(self->thread, NULL);
    assert_ok(self->status, NULL);
    assert_string_equal(self->call.found, value);
    free(self->call.found);
}

/* Returns once the server has answered the get, and the answer is held on its way back. */
static void start_held_caller(caller *self, const char *key, kw_duration timeout) {
    const long hits = test_redis_info(server, "keyspace_hits");
    test_proxy_hold_replies(proxy, true);
    start_caller(self, key, timeout);
    assert_eventually(test_redis_info(server, "keyspace_hits") > hits);
}

static void a_get_never_shares_a_request_that_was_sent_before_it_began(void **state) {
    (void)state;
    connect_with(1);
    caller early;
    caller late;
    start_held_caller(&early, "k", PATIENT);
    test_redis_cli(server, "SET k newer");
    start_caller(&late, "k", PATIENT);
    assert_int_equal(try_on(cache, cache->get, KW_MILLISECONDS(50), &error), KW_ERR_TIMEOUT);
    test_proxy_hold_replies(proxy, false);
    assert_caller_found(&early, "v");
    assert_caller_found(&late, "newer");
}

static void a_reply_whose_caller_left_is_dropped_and_its_connection_serves_on(void **state) {
    (void)state;
    connect_with(1);
    /* On a busy machine the reply may come so late that the pool gives the connection up. */
    bool kept = false;
    for (int attempt = 0; !kept && attempt < 20; attempt++) {
        const uint64_t connections = test_proxy_connections(proxy);
        test_proxy_hold_replies(proxy, true);
        caller hasty;
        start_caller(&hasty, "a", KW_MILLISECONDS(20));
        pthread_join(hasty.thread, NULL);
        test_proxy_hold_replies(proxy, false);
        assert_int_equal(hasty.status, KW_ERR_TIMEOUT);
        assert_cached(cache, "b", "banana");
        assert_null(hasty.call.found);
        kept = test_proxy_connections(proxy) == connections;
    }
    assert_true(kept);
}

static void only_a_request_that_waited_behind_others_is_unsent(void **state) {
    (void)state;
    connect_with(1);
    caller holder;
    caller queued;
    start_held_caller(&holder, "a", PATIENT);
    const uint64_t sent = test_proxy_bytes_sent(proxy);
    start_caller(&queued, "b", KW_MILLISECONDS(20));
    pthread_join(queued.thread, NULL);
    test_proxy_hold_replies(proxy, false);
    assert_caller_found(&holder, "apple");
    assert_true(queued.status == KW_ERR_TIMEOUT && queued.call.request.unsent);
    assert_int_equal(test_proxy_bytes_sent(proxy), sent);

    test_proxy_silence(proxy, true);
    for (int connected = 1; connected >= 0; connected--) {
        start_caller(&queued, "b", KW_MILLISECONDS(200));
        pthread_join(queued.thread, NULL);
        assert_true(queued.status == KW_ERR_TIMEOUT && !queued.call.request.unsent);
        kw_cache_close(cache);
        cache = open_cache(test_proxy_url(proxy, server->url));
    }
}

enum { THREADS = 200, GETS_EACH = 10 };
static atomic_int wrong_answers;

static void *get_own_key(void *argument) {
    char key[16];
    snprintf(key, sizeof key, "key%d", *(const int *)argument);
    for (int i = 0; i < GETS_EACH; i++) {
        wrong_answers += cache_compare(cache, text_bytes(key), text_bytes(key)) != KW_OK;
    }
    return NULL;
}

static void run_crowd(void) {
    test_redis_cli(server,
                   "EVAL \"for i = 0, %d do redis.call('SET', 'key' .. i, 'key' .. i) end\" 0",
                   THREADS);
    static pthread_t threads[THREADS];
    static int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, get_own_key, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(wrong_answers, 0);
}

static void many_callers_share_few_connections_and_each_gets_its_own_reply(void **state) {
    (void)state;
    connect_with(4);
    test_proxy_delay(proxy, KW_MILLISECONDS(5));
    run_crowd();
    assert_in_range(test_proxy_connections(proxy), 1, 4);
    assert_in_range(test_proxy_round_trips(proxy), 1, THREADS * GETS_EACH / 2);
}

static void one_timeout_clears_out_connections_that_are_all_half_open(void **state) {
    (void)state;
    connect_with(0);
    test_proxy_delay(proxy, KW_MILLISECONDS(2));
    run_crowd();
    assert_in_range(test_proxy_connections(proxy), 8, 16);
    test_proxy_forget_connections(proxy);
    int probes = 0;
    while (try_on(cache, cache->get, KW_MILLISECONDS(500), &error) != KW_OK) {
        assert_in_range(++probes, 1, 4);
        sleep(1); /* as the guard's breaker does */
    }
}

static void a_read_only_server_is_dialled_ever_more_seldom(void **state) {
    (void)state;
    connect_with(0);
    test_redis_cli(server, "REPLICAOF 127.0.0.1 %d", test_free_port());
    const kw_instant began = kw_now();
    int refusals = 0;
    for (int i = 0; i < 300; i++) {
        refusals += cache_remove_text(cache, "k") == KW_ERR_IO;
    }
    const uint64_t quarter_seconds = (uint64_t)((kw_now() - began) / KW_MILLISECONDS(250));
    test_redis_cli(server, "REPLICAOF NO ONE");
    assert_int_equal(refusals, 300);
    assert_in_range(test_proxy_connections(proxy), 2, 4 + quarter_seconds);
    assert_ok(cache_remove_text(cache, "k"), NULL);
}

/* More than the kernel takes at once, so the pool's thread has to finish the sending too. */
static void a_large_write_whose_caller_left_keeps_the_connection_in_step(void **state) {
    (void)state;
    static char value[8 << 20];
    test_server *const paused = test_redis_launch(HAS_TLS, NULL, NULL);
    kw_redis_options options = options_for(paused->url);
    options.max_connections = 1;
    cache = open_cache_with(&options);
    assert_ok(cache_add_text(cache, "k", "v"), NULL);
    cache_call call = cache_call_make(text_bytes("large"), (kw_bytes){value, sizeof value});
    test_server_pause(paused);
    call.request.deadline = kw_now() + KW_MILLISECONDS(100);
    const kw_status status = cache->add(cache->context, &call.request, &error);
    test_server_resume(paused);
    assert_int_equal(status, KW_ERR_TIMEOUT);
    assert_cached(cache, "k", "v");
    assert_int_not_equal(cache_compare(cache, call.request.key, call.request.value), KW_CONFLICT);
    test_server_stop(paused);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    server = test_redis_start(NULL);
    const struct CMUnitTest tests[] = {
        TEST(hits_come_at_30_ms),
        TEST(hits_come_with_a_login_and_a_database),
        TEST(max_wait_does_not_limit_connecting),
        TEST(hits_come_with_tls),
        TEST(hits_come_from_a_distant_cluster_whose_first_seed_is_silent),
        TEST(a_cold_fill_takes_two_round_trips),
        TEST(no_cut_in_a_reply_hides_a_change),
        TEST(a_get_never_shares_a_request_that_was_sent_before_it_began),
        TEST(a_reply_whose_caller_left_is_dropped_and_its_connection_serves_on),
        TEST(only_a_request_that_waited_behind_others_is_unsent),
        TEST(many_callers_share_few_connections_and_each_gets_its_own_reply),
        TEST(one_timeout_clears_out_connections_that_are_all_half_open),
        TEST(a_read_only_server_is_dialled_ever_more_seldom),
        TEST(a_large_write_whose_caller_left_keeps_the_connection_in_step),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(server);
    return failures;
}
