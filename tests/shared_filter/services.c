/* Servers as people get them: behind a proxy, with restricted users, and with valkey-bloom. */
#include "fixture.h"

#include "support/twemproxy.h"

#include <stdio.h>

static kw_redis_filter *open_as(const char *rights, kw_redis_filter_options options) {
    cli("ACL SETUSER app reset on >pw %s", rights);
    char login[80];
    snprintf(login, sizeof login, "redis://app:pw@127.0.0.1:%d", server->port);
    url = login;
    kw_redis_filter *const filter = open_filter(options);
    url = server->url;
    return filter;
}

static void filters_and_windows_work_behind_twemproxy(void **state) {
    (void)state;
    test_server *const proxy = test_twemproxy_start(&server, 1);
    url = proxy->url;
    for (uint32_t periods = 0; periods <= 2; periods += 2) {
        kw_redis_filter *const filter = create_filter(OPTIONS(.periods = periods));
        assert_true(add(filter, "a"));
        cli("SCRIPT FLUSH");
        assert_true(holds(filter, "a") && !holds(filter, "b"));
        assert_int_equal(kw_redis_filter_delete(filter, NULL), KW_OK);
        kw_redis_filter_close(filter);
    }
    url = server->url;
    test_server_stop(proxy);
}

static void a_user_with_read_only_keys_can_look_up(void **state) {
    (void)state;
    for (uint32_t periods = 0; periods <= 2; periods += 2) {
        const kw_redis_filter_options options = {.periods = periods,
                                                 .period = periods * KW_SECONDS(10000 * DAY)};
        kw_redis_filter *const writer = create_filter(options);
        assert_true(add(writer, "a"));
        kw_redis_filter *const reader = open_as("%R~* +@all", options);
        assert_true(holds(reader, "a") && !holds(reader, "b"));
        round_trips = 0;
        assert_int_equal(describe(reader, NULL).keys, 1);
        assert_int_equal(round_trips, 1);
        kw_error error;
        assert_int_equal(kw_redis_filter_add(reader, "b", 1, NULL, &error), KW_ERR_IO);
        assert_contains(error.message, "NOPERM");
        assert_int_equal(kw_redis_filter_delete(writer, NULL), KW_OK);
        kw_redis_filter_close(reader);
        kw_redis_filter_close(writer);
    }
}

static void assert_reserve_leaves_nothing(const char *refused, uint32_t periods) {
    char rights[64];
    snprintf(rights, sizeof rights, "~* +@all -%s", refused);
    kw_redis_filter *const filter = open_as(rights, OPTIONS(.periods = periods));
    kw_error error;
    assert_int_equal(kw_redis_filter_reserve(filter, NULL, &error), KW_ERR_IO);
    assert_contains(error.message, refused);
    assert_int_equal(cli_number("DBSIZE"), 0);
    kw_redis_filter_close(filter);
}

static void a_reserve_that_is_refused_halfway_names_the_command_and_leaves_no_key(void **state) {
    (void)state;
    assert_reserve_leaves_nothing("TIME", 0);
    if (!use_stand_in) { /* which is itself made of HSETs */
        assert_reserve_leaves_nothing("HSET", 0);
        assert_reserve_leaves_nothing("HSET", 2);
    }
    assert_reserve_leaves_nothing("EXPIREAT", 2);
    assert_reserve_leaves_nothing("HKEYS", 2);
}

static void a_module_without_bf_debug_serves_and_notices_a_new_filter(void **state) {
    (void)state;
    lacks_bf_debug = true;
    kw_redis_filter *const filter = create_filter(OPTIONS(.capacity = 10));
    add_numbered(filter, 0, 200);
    assert_int_equal(count_held(filter, 0, 200), 200);
    assert_in_range(count_held(filter, 200, 200), 0, 20);
    const kw_filter_info info = describe(filter, NULL);
    assert_true(info.keys >= 190 && info.capacity == 310 && info.hashes == 0);
    cli("DEL f");
    assert_refuses(filter, KW_ERR_LOST, "is gone");
    bloom_command("BF.ADD f z");
    assert_lost_to_all(filter, OPTIONS(0), "another client");
    kw_redis_filter_close(filter);
}

int main(void) {
    start_server();
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(filters_and_windows_work_behind_twemproxy),
        BITMAP_TEST(a_user_with_read_only_keys_can_look_up),
        BOTH_TESTS(a_reserve_that_is_refused_halfway_names_the_command_and_leaves_no_key),
        BLOOM_TEST(a_module_without_bf_debug_serves_and_notices_a_new_filter),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(server);
    return failures;
}
