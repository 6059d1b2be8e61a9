/* A primary and a replica behind three sentinels, through failovers. */
#include "instance.h"

#include "support/redis_sentinel.h"

#include <stdio.h>

static test_sentinel_group *group;

static int set_up(void **state) {
    (void)state;
    test_redis_cli(group->primary, "FLUSHALL");
    open_instance(group->url);
    assert_ok(cache_add_text(cache, "kept", "v"), NULL);
    test_redis_await(group->replica, "EXISTS kept", "1");
    return 0;
}

static void both_carry_on_after_a_failover(void **state) {
    (void)state;
    assert_int_equal(incarnation_of(cache), 0);
    test_sentinel_fail_over(group);
    assert_true(incarnation_at_hit(cache, "kept", "v") > 0);
    assert_ok(cache_remove_text(cache, "kept"), NULL);
    assert_string_equal(test_redis_cli(group->primary, "EXISTS kept"), "0");
    assert_gap(&reader, feed);
    assert_follows(&reader, feed, "afterwards");
}

static void a_primary_that_was_replaced_unawares_is_not_believed(void **state) {
    (void)state;
    test_sentinel_promote(group);
    assert_gap(&reader, feed);
    assert_follows(&reader, feed, "published by one who knew only the old primary");

    /* Demoted with its connections left open, it refuses the cache's write. */
    test_sentinel_rejoin(group);
    assert_ok(cache_add_text(cache, "k", "v"), NULL);
    assert_string_equal(test_redis_cli(group->primary, "GET k"), "v");
}

static void the_feed_needs_most_sentinels_and_the_cache_needs_one(void **state) {
    (void)state;
    test_server_pause(group->sentinels[0]);
    reader.timeout = KW_MILLISECONDS(200);
    assert_eventually(record_poll(&reader, feed) == KW_OK);
    test_server_kill(group->sentinels[0]);
    reader.timeout = 0;
    assert_follows(&reader, feed, "with two");

    test_server_kill(group->sentinels[1]);
    assert_int_equal(record_poll(&reader, feed), KW_ERR_IO);
    assert_contains(reader.error.message, "only 1 of 3 sentinels answered");
    assert_int_equal(try_publish(feed, "with one", KW_SECONDS(30), NULL), KW_ERR_IO);
    kw_cache_close(cache);
    cache = open_cache(group->url);
    assert_cached(cache, "kept", "v");

    test_server_restart(group->sentinels[0]);
    test_server_restart(group->sentinels[1]);
    assert_caught_up(&reader, feed);
}

static void sentinels_have_a_login_of_their_own(void **state) {
    (void)state;
    test_redis_cli(group->sentinels[2], "ACL SETUSER watcher on >secret +@all");
    test_redis_cli(group->primary,
                   "ACL SETUSER app on >other ~* +@all -@dangerous\nSELECT 2\nSET k two");
    char url[128];
    snprintf(url, sizeof url, "redis+sentinel://app:other@127.0.0.1:%d/main/2",
             group->sentinels[2]->port);
    kw_redis_options options = options_for(url);
    options.sentinel_user = "watcher";
    options.sentinel_password = "wrong";
    assert_contains(failure_of(&options), "WRONGPASS");
    options.sentinel_password = "secret";
    kw_cache_close(cache);
    cache = open_cache_with(&options);
    assert_cached(cache, "k", "two");
}

static void an_unknown_name_is_named(void **state) {
    (void)state;
    char url[400];
    snprintf(url, sizeof url, "%sland", group->url);
    kw_redis_options options = options_for(url);
    assert_contains(failure_of(&options), "no primary named \"mainland\"");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, close_instance)

int main(void) {
    group = test_sentinel_start(false);
    const struct CMUnitTest tests[] = {
        TEST(an_unknown_name_is_named),
        TEST(sentinels_have_a_login_of_their_own),
        TEST(both_carry_on_after_a_failover),
        TEST(a_primary_that_was_replaced_unawares_is_not_believed),
        TEST(the_feed_needs_most_sentinels_and_the_cache_needs_one),
    };
    int failures = run_conformance(group->url, group->primary);
    failures += cmocka_run_group_tests(tests, NULL, NULL);
    test_sentinel_stop(group);
    return failures;
}
