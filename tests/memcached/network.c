/* The adapter across a network that delays, holds back and forgets, and across a fork. */
#include "support/cache_conformance.h"
#include "support/proxy.h"
#include "support/servers.h"

#include <keyweir/memcached.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static test_server *server;
static test_proxy *proxy;
static kw_cache *cache;

static void open_cache(uint32_t max_connections) {
    kw_memcached_options options = KW_MEMCACHED_OPTIONS_INIT;
    options.url = test_proxy_url(proxy, server->url);
    options.max_connections = max_connections;
    kw_error error;
    assert_ok(kw_memcached_cache_open(&cache, &options, &error), &error);
}

static int set_up(void **state) {
    (void)state;
    proxy = test_proxy_start(server->port);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kw_cache_close(cache);
    test_proxy_stop(proxy);
    return 0;
}

static void store(const char *key) {
    assert_ok(cache_remove_text(cache, key), NULL);
    assert_ok(cache_add_text(cache, key, key), NULL);
}

/* Each key holds its own name, so any other value is KW_ERR_CORRUPT. */
static kw_status get_within(const char *key, kw_duration timeout) {
    cache_call call = cache_call_make(text_bytes(key), text_bytes(""));
    call.request.deadline = kw_now() + timeout;
    const kw_status status = cache->get(cache->context, &call.request, NULL);
    const bool crossed = call.found != NULL && strcmp(call.found, key) != 0;
    free(call.found);
    return crossed ? KW_ERR_CORRUPT : status;
}

static void a_connection_that_the_server_closed_as_idle_fails_no_call(void **state) {
    (void)state;
    open_cache(0);
    store("a");
    test_proxy_cut_connections(proxy);
    assert_cached(cache, "a", "a");
    test_proxy_cut_connections(proxy);
    assert_ok(cache_swap_text(cache, "a", "a", "b"), NULL);
    test_proxy_cut_connections(proxy);
    assert_ok(cache_remove_text(cache, "a"), NULL);
}

static void hits_come_whenever_one_round_trip_fits(void **state) {
    (void)state;
    open_cache(0);
    store("a");
    kw_cache_close(cache);
    test_proxy_delay(proxy, KW_MILLISECONDS(30));
    open_cache(0);
    assert_eventually(get_within("a", KW_MILLISECONDS(100)) == KW_OK);
}

static void a_late_reply_reaches_no_other_call(void **state) {
    (void)state;
    open_cache(1);
    store("a");
    store("b");
    test_proxy_hold_replies(proxy, true);
    assert_int_equal(get_within("a", KW_MILLISECONDS(20)), KW_ERR_TIMEOUT);
    test_proxy_hold_replies(proxy, false);
    assert_int_equal(get_within("b", KW_SECONDS(30)), KW_OK);
}

static void *read_often(void *key) {
    for (int i = 0; i < 10; i++) {
        if (get_within(key, KW_SECONDS(30)) != KW_OK) {
            return key;
        }
    }
    return NULL;
}

static void readers_share_round_trips(void **state) {
    (void)state;
    enum { READERS = 24 };
    char keys[READERS][16];
    pthread_t threads[READERS];
    open_cache(2);
    for (int i = 0; i < READERS; i++) {
        snprintf(keys[i], sizeof keys[i], "key-%d", i / 2);
        store(keys[i]);
    }
    test_proxy_delay(proxy, KW_MILLISECONDS(10));
    const uint64_t before = test_proxy_round_trips(proxy);
    for (int i = 0; i < READERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, read_often, keys[i]), 0);
    }
    for (int i = 0; i < READERS; i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_in_range(test_proxy_round_trips(proxy) - before, 10, READERS * 10 / 2);
    assert_in_range(test_proxy_connections(proxy), 1, 2);
}

static void half_open_connections_are_replaced(void **state) {
    (void)state;
    open_cache(1);
    store("a");
    test_proxy_forget_connections(proxy);
    assert_int_equal(get_within("a", KW_MILLISECONDS(20)), KW_ERR_TIMEOUT);
    assert_int_equal(get_within("a", KW_SECONDS(30)), KW_OK);
}

static void a_child_leaves_its_parents_connection_alone(void **state) {
    (void)state;
    open_cache(0);
    store("a");
    const pid_t child = fork();
    if (child == 0) {
        kw_status status = KW_OK;
#ifndef __SANITIZE_THREAD__ /* which lets no child of a threaded process start a thread */
        status = get_within("a", KW_SECONDS(30));
#endif
        kw_cache_close(cache);
        _exit(status != KW_OK);
    }
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    const uint64_t connections = test_proxy_connections(proxy);
    assert_cached(cache, "a", "a");
    assert_int_equal(test_proxy_connections(proxy), connections);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_connection_that_the_server_closed_as_idle_fails_no_call),
        TEST(hits_come_whenever_one_round_trip_fits),
        TEST(a_late_reply_reaches_no_other_call),
        TEST(readers_share_round_trips),
        TEST(half_open_connections_are_replaced),
        TEST(a_child_leaves_its_parents_connection_alone),
    };
    server = test_memcached_start(NULL);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(server);
    return failures;
}
