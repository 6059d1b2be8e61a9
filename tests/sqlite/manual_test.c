/* Runs the example of docs/tables.md, whose first SQL and C blocks the build copies out. */
#include "fixture.h"

#include "two_keys.c.inc"

#include <keyweir/memory.h>

static kw_layer assert_value(const products *it, const char *key, const char *expected) {
    kw_call call = patient_call;
    call.flags = KW_FRESH;
    kw_result result;
    const kw_status status = kw_get(it->guard, key, strlen(key), &call, &result, &error);
    assert_int_equal(status, expected != NULL ? KW_OK : KW_ABSENT);
    if (expected != NULL) {
        assert_int_equal(result.length, strlen(expected));
        assert_memory_equal(result.value, expected, result.length);
    }
    const kw_layer layer = result.layer;
    kw_result_release(&result);
    return layer;
}

static void close_products(products *it) {
    kw_guard_close(it->guard);
    kw_feed_close(it->feed);
    kw_source_close(it->source);
}

static void both_guards_follow_every_table(void **state) {
    (void)state;
    const char *read_schema = ".read '" EXAMPLE_SCHEMA "'";
    run_program((const char *[]){"sqlite3", "-bail", db_path, read_schema, NULL});
    kw_cache *cache;
    assert_ok(kw_memory_cache_open(&cache, &(kw_memory_options)KW_MEMORY_OPTIONS_INIT, &error),
              &error);
    products ids = {0};
    products slugs = {0};
    assert_ok(open_both(&ids, &slugs, db_path, cache, &error), &error);
    assert_true(slugs.source != NULL && slugs.source->warning == NULL);

    static const char *const steps[][3] = {
        {"INSERT INTO products VALUES (7, 'pen', 1)", "pen", "[\"pen\",null,null]"},
        {"INSERT INTO prices VALUES (7, 150)", "pen", "[\"pen\",null,150]"},
        {"INSERT INTO categories VALUES (1, 'Desk')", "pen", "[\"pen\",\"Desk\",150]"},
        {"UPDATE prices SET cents = 120", "pen", "[\"pen\",\"Desk\",120]"},
        {"UPDATE categories SET name = 'Office'", "pen", "[\"pen\",\"Office\",120]"},
        {"UPDATE products SET slug = 'biro'", "biro", "[\"biro\",\"Office\",120]"},
        {"UPDATE prices SET product_id = 8", "biro", "[\"biro\",\"Office\",null]"}};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        run_sql("%s", steps[i][0]);
        assert_eventually(assert_value(&ids, "7", steps[i][2]) == KW_LAYER_CACHE);
        assert_eventually(assert_value(&slugs, steps[i][1], steps[i][2]) == KW_LAYER_CACHE);
    }
    assert_value(&slugs, "pen", NULL);
    close_products(&ids);
    close_products(&slugs);
    kw_cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {FIXTURE_TEST(both_guards_follow_every_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
