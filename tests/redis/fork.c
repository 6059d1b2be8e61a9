/* A cache, a feed and a shared filter that are used on both sides of a fork, in every layout. */
#include "fixture.h"

#include "support/child.h"
#include "support/redis_cluster.h"
#include "support/redis_sentinel.h"
#include "support/redis_tls.h"

#include <keyweir/redis_filter.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { CHILDREN = 6, ROUNDS = 40 };

static kw_cache *cache;
static kw_feed *feed;
static kw_redis_filter *filter;
static atomic_bool stopping;
static atomic_int parent_rounds, parent_mistakes;

static void open_all(const char *url) {
    const kw_redis_options options = options_for(url);
    const kw_redis_filter_options settings = {
        .size = sizeof settings, .name = "f", .timeout = KW_SECONDS(30)};
    cache = open_cache(url);
    feed = open_feed(url);
    kw_error error;
    assert_ok(kw_redis_filter_open(&filter, &options, &settings, &error), &error);
    assert_ok(kw_redis_filter_reserve(filter, NULL, &error), &error);
    assert_ok(kw_redis_filter_add(filter, "child", 5, NULL, &error), &error);
    assert_ok(cache_add_text(cache, "child", "child"), NULL);
    assert_ok(cache_add_text(cache, "parent", "parent"), NULL);
    publish(feed, "first");
}

static void close_all(void) {
    kw_cache_close(cache);
    kw_feed_close(feed);
    kw_redis_filter_close(filter);
}

/* The two sides expect different replies, so a reply that crosses is a mistake. */
static int count_mistakes(const char *side) {
    const bool is_child = strcmp(side, "child") == 0;
    bool held = !is_child;
    return (kw_redis_filter_may_contain(filter, side, strlen(side), &held, NULL) != KW_OK) +
           (held != is_child) +
           (cache_compare(cache, text_bytes(side), text_bytes(side)) != KW_OK) +
           (try_publish(feed, side, KW_SECONDS(30), NULL) != KW_OK);
}

static void *work_in_parent(void *unused) {
    while (!stopping) {
        parent_mistakes += count_mistakes("parent");
        parent_rounds++;
    }
    return unused;
}

static int work_in_child(bool only_closes) {
    alarm(60);
    int mistakes = 0;
    for (int i = 0; TEST_CHILD_MAY_CONNECT && !only_closes && i < ROUNDS; i++) {
        mistakes += count_mistakes("child");
    }
    close_all();
    return mistakes > 0;
}

static pid_t start_child(bool only_closes) {
    const pid_t child = test_fork();
    if (child == 0) {
        test_exit_child(work_in_child(only_closes));
    }
    return child;
}

static pthread_t start_parents_work(void) {
    stopping = false;
    const int before = parent_rounds;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work_in_parent, NULL), 0);
    assert_eventually(parent_rounds > before);
    return thread;
}

static void run_child_beside_parent(bool only_closes) {
    pthread_t thread;
    pid_t child;
    if (TEST_MAY_FORK_AMID_WORK) {
        thread = start_parents_work();
        child = start_child(only_closes);
    } else {
        child = start_child(only_closes);
        thread = start_parents_work();
    }
    const int outcome = test_await_child(child);
    stopping = true;
    pthread_join(thread, NULL);
    assert_int_equal(outcome, 0);
}

static void assert_both_sides_work(const char *url) {
    open_all(url);
    parent_mistakes = 0;
    for (int i = 0; i < CHILDREN; i++) {
        run_child_beside_parent(i % 3 == 0);
    }
    assert_int_equal(parent_mistakes, 0);
    close_all();
}

static void with_one_server_by_its_name(void **state) {
    (void)state;
    test_server *const server = test_redis_start(NULL);
    char url[64];
    snprintf(url, sizeof url, "redis://localhost:%d", server->port);
    assert_both_sides_work(url);
    test_server_stop(server);
}

static void with_sentinels(void **state) {
    (void)state;
    test_sentinel_group *const group = test_sentinel_start(false);
    assert_both_sides_work(group->url);
    test_sentinel_stop(group);
}

static void with_a_cluster_over_tls(void **state) {
    (void)state;
    test_cluster *const cluster = test_cluster_start(HAS_TLS);
    assert_both_sides_work(cluster->url);
    test_cluster_stop(cluster);
}

static void a_child_that_closes_ends_no_connection_of_its_parent(void **state) {
    (void)state;
    test_server *const server = test_redis_launch(HAS_TLS, NULL, NULL);
    open_all(server->url);
    const long before = test_redis_info(server, "total_connections_received");
    assert_int_equal(test_await_child(start_child(true)), 0);
    assert_int_equal(count_mistakes("parent"), 0);
    assert_int_equal(test_redis_info(server, "total_connections_received"), before + 1);
    close_all();
    test_server_stop(server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_one_server_by_its_name),
        cmocka_unit_test(with_sentinels),
        cmocka_unit_test(with_a_cluster_over_tls),
        cmocka_unit_test(a_child_that_closes_ends_no_connection_of_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
