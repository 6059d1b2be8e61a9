/* What the RedisBloom engine makes of each reply that it may get. */
#include "fixture.h"

#include <stdlib.h>

static void a_server_without_the_module_says_so(void **state) {
    (void)state;
    test_server *const plain = test_redis_start(NULL);
    url = plain->url;
    use_stand_in = false;
    for (uint32_t periods = 0; periods <= 2; periods += 2) {
        kw_redis_filter *const filter = open_filter(OPTIONS(.periods = periods));
        kw_error error;
        assert_int_equal(kw_redis_filter_reserve(filter, NULL, &error), KW_ERR_UNSUPPORTED);
        assert_contains(error.message, "lacks the RedisBloom module");
        assert_refuses(filter, KW_ERR_UNSUPPORTED, "bitmap engine");
        kw_redis_filter_close(filter);
    }
    assert_string_equal(test_redis_cli(plain, "DBSIZE"), "0");
    url = server->url;
    test_server_stop(plain);
}

static void a_filter_that_cannot_grow_fills_up(void **state) {
    (void)state;
    bloom_command("BF.RESERVE f 0.0001 10 NONSCALING");
    kw_redis_filter *const filter = open_filter(OPTIONS(0));
    kw_bytes *const keys = numbered_keys(0, 20);
    kw_error error;
    assert_int_equal(kw_redis_filter_add_many(filter, keys, 20, NULL, &error), KW_ERR_FULL);
    assert_contains(error.message, "is full");
    assert_int_equal(kw_redis_filter_add(filter, "a", 1, NULL, NULL), KW_ERR_FULL);
    assert_int_equal(count_held(filter, 0, 10), 10);
    const kw_filter_info info = describe(filter, NULL);
    assert_true(info.capacity == 10 && info.keys == 10 && info.error_rate == 0.0001);
    free(keys);
    kw_redis_filter_close(filter);
}

static void no_odd_reply_reads_as_absent(void **state) {
    (void)state;
    const struct {
        const char *command;
        const char *reply;
        size_t keys;
        kw_status status;
        const char *part;
    } cases[] = {
        {"BF.EXISTS", "{\"err\":\"ERR odd\"}", 1, KW_ERR_IO, "ERR odd"},
        {"BF.EXISTS", "false", 1, KW_ERR_UNSUPPORTED, "unknown form"},
        {"BF.MEXISTS", "{\"err\":\"ERR odd\"}", 2, KW_ERR_IO, "ERR odd"},
        {"BF.MEXISTS", "[0]", 2, KW_ERR_UNSUPPORTED, "unknown form"},
        {"BF.MEXISTS", "[0,\"0\"]", 2, KW_ERR_UNSUPPORTED, "unknown form"},
        {"BF.ADD", "-1", 1, KW_ERR_UNSUPPORTED, "unknown form"},
        {"BF.MADD", "[1]", 2, KW_ERR_UNSUPPORTED, "unknown form"},
        {"BF.MADD", "[1,{\"err\":\"ERR problem inserting\"}]", 2, KW_ERR_IO, "problem inserting"},
        {"BF.DEBUG", "[\"size:0\"]", 2, KW_ERR_UNSUPPORTED, "BF.DEBUG"},
        {"BF.DEBUG", "{\"err\":\"NOPERM no\"}", 2, KW_ERR_IO, "NOPERM"},
    };
    use_stand_in = true;
    const kw_bytes keys[] = {text_bytes("a"), text_bytes("b")};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        kw_redis_filter *const filter = create_filter(OPTIONS(0));
        cli("HSET f reply:%s '%s'", cases[i].command, cases[i].reply);
        const bool adding = strstr(cases[i].command, "ADD") != NULL;
        bool flags[2] = {adding, adding};
        kw_error error;
        assert_int_equal((adding ? kw_redis_filter_add_many : kw_redis_filter_may_contain_many)(
                             filter, keys, cases[i].keys, flags, &error),
                         cases[i].status);
        assert_contains(error.message, cases[i].part);
        assert_true(flags[0] != adding);
        assert_int_equal(kw_redis_filter_delete(filter, NULL), KW_OK);
        kw_redis_filter_close(filter);
    }
}

int main(void) {
    start_server();
    const struct CMUnitTest tests[] = {
        BLOOM_TEST(a_server_without_the_module_says_so),
        BLOOM_TEST(a_filter_that_cannot_grow_fills_up),
        BLOOM_TEST(no_odd_reply_reads_as_absent),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(server);
    return failures;
}
