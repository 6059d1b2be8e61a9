/* Keys, values and TTLs that break cache clients, through a whole guard on every cache. */
#include "open_cache.h"
#include "support/servers.h"

#define LITERAL(text)                                                                              \
    { text, sizeof(text) - 1 }

enum { LARGE = 2 << 20 };

static char noise[LARGE + 1];

/* A row's value is `length` bytes of noise, from an offset that a write moves. */
static const struct {
    kw_bytes key;
    size_t length;
} rows[] = {
    {LITERAL("a"), 1},
    {LITERAL("a b"), 2},
    {LITERAL("a%20b"), 3},
    {LITERAL("a\r\nflush_all\r\n"), 4},
    {LITERAL("a\0"), 5},
    {LITERAL("a\0b"), 6},
    {LITERAL("caf\xc3\xa9 \xe2\x98\x95"), 7},
    {LITERAL(""), 8},
    {{noise, 300}, 9},
    {{noise, 301}, 10},
    {{noise, KW_MAX_KEY_BYTES}, 11},
    {LITERAL("empty value"), 0},
    {LITERAL("large value"), LARGE},
};
enum { ROWS = sizeof rows / sizeof rows[0] };

static size_t offset;

static kw_status load_row(void *context, kw_load *load, kw_error *error) {
    (void)context;
    (void)error;
    for (size_t i = 0; i < ROWS; i++) {
        if (load->key.length == rows[i].key.length &&
            memcmp(load->key.data, rows[i].key.data, load->key.length) == 0) {
            return load->found(load, noise + offset, rows[i].length);
        }
    }
    return KW_ABSENT;
}

static kw_status scan_rows(void *context, kw_scan *scan, kw_error *error) {
    (void)context;
    (void)error;
    kw_status status = KW_OK;
    for (size_t i = 0; i < ROWS && status == KW_OK; i++) {
        status = scan->add(scan, rows[i].key.data, rows[i].key.length);
    }
    return status;
}

static void expect_rows(kw_guard *guard, kw_layer layer, kw_layer layer_of_large) {
    for (size_t i = 0; i < ROWS; i++) {
        kw_result result;
        kw_error error;
        assert_ok(kw_get(guard, rows[i].key.data, rows[i].key.length, NULL, &result, &error),
                  &error);
        assert_int_equal(result.length, rows[i].length);
        assert_true(memcmp(result.value, noise + offset, result.length) == 0);
        assert_int_equal(result.layer, rows[i].length == LARGE ? layer_of_large : layer);
        kw_result_release(&result);
    }
}

static void check(const char *url, size_t max_value_bytes, kw_layer layer_of_large) {
    static uint32_t runs;
    kw_cache *cache = open_cache(url);
    const kw_source source = {
        .size = sizeof source, .key_kind = KW_KEY_BYTES, .load = load_row, .scan = scan_rows};
    const kw_guard_options options = {.size = sizeof options,
                                      .name = "awkward",
                                      .schema_version = runs++,
                                      .source = &source,
                                      .cache = cache,
                                      .sole_writer = true,
                                      .value_ttl = KW_MINUTES(60 * 24 * 60),
                                      .max_value_bytes = max_value_bytes,
                                      .timeout = KW_SECONDS(60),
                                      .cache_timeout = KW_SECONDS(20),
                                      .lease_ttl = KW_SECONDS(60)};
    kw_guard *guard = NULL;
    kw_error error;
    assert_ok(kw_guard_open(&guard, &options, &error), &error);
    for (offset = 0; offset < 2; offset++) {
        expect_rows(guard, KW_LAYER_DATABASE, KW_LAYER_DATABASE);
        expect_rows(guard, KW_LAYER_CACHE, layer_of_large);
        for (size_t i = 0; i < ROWS; i++) {
            assert_ok(kw_changed(guard, rows[i].key.data, rows[i].key.length, NULL, &error),
                      &error);
        }
    }
    kw_guard_close(guard);
    kw_cache_close(cache);
}

static void check_both_value_limits(const char *url) {
    check(url, 0, KW_LAYER_DATABASE);
    check(url, LARGE, KW_LAYER_CACHE);
}

static void in_memory(void **state) {
    (void)state;
    check_both_value_limits("memory");
}

static void on_redis(void **state) {
    (void)state;
    test_server *server = test_redis_start(NULL);
    check_both_value_limits(server->url);
    test_server_stop(server);
}

static void on_memcached(void **state) {
    (void)state;
    test_server *server = test_memcached_start((const char *[]){"-I", "4m", NULL});
    check_both_value_limits(server->url);
    test_server_stop(server);
}

static void on_memcached_that_refuses_the_large_value(void **state) {
    (void)state;
    test_server *server = test_memcached_start(NULL);
    check(server->url, LARGE, KW_LAYER_DATABASE);
    test_server_stop(server);
}

int main(void) {
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (char)(i % 251);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_memory),
        cmocka_unit_test(on_redis),
        cmocka_unit_test(on_memcached),
        cmocka_unit_test(on_memcached_that_refuses_the_large_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
