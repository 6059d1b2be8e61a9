/* Keys of several columns, key expressions and citext, through a whole guard. */
#include "database.h"

#include <stdio.h>
#include <stdlib.h>

static kw_guard *guard;

static void open_guard(void) {
    open_source();
    open_feed();
    const kw_guard_options settings = {
        .size = sizeof settings, .name = "items", .source = source, .feed = feed};
    assert_ok(kw_guard_open(&guard, &settings, &error), &error);
}

static int close_guard(void **state) {
    kw_guard_close(guard);
    guard = NULL;
    return tear_down(state);
}

static const kw_call fresh = {.size = sizeof fresh, .timeout = KW_SECONDS(30), .flags = KW_FRESH};

static void assert_gets(const char *key, const char *value) {
    kw_result result;
    const kw_status status = kw_get(guard, key, strlen(key), &fresh, &result, &error);
    if (status != (value != NULL ? KW_OK : KW_ABSENT)) {
        fail_msg("\"%s\" gave %s", key, kw_status_name(status));
    }
    if (value != NULL) {
        assert_string_equal(result.value, value);
        kw_result_release(&result);
    }
}

static void use_two_columns(void) {
    static const char *const columns[] = {"shop", "code"};
    options.key_column = NULL;
    options.key_columns = columns;
    options.key_column_count = 2;
}

static void each_part_is_spelled_by_its_type(void **state) {
    (void)state;
    sql("CREATE TABLE items (shop int, code text, value text); CREATE TABLE stock (LIKE items);"
        "INSERT INTO items VALUES (7, 'é:\"', 'old'), (NULL, 'a', 'keyless')");
    use_two_columns();
    options.depends_on =
        &(kw_dependency){.table = "stock", .columns = options.key_columns, .column_count = 2};
    options.depends_on_count = 1;
    open_guard();
    assert_gets("4: +074:é:\"", "old");
    assert_gets("1:71:e", NULL);
    assert_gets("7", NULL);
    sql("INSERT INTO items VALUES (8, '€', 'new'), (9, NULL, ''); UPDATE items SET shop = 6 WHERE "
        "shop = 7");
    assert_gets("2:083:€", "new");
    assert_gets("1:64:é:\"", "old");
    kw_guard_close(guard);
    guard = NULL;
    assert_caught_up(&reader, feed);
    sql("INSERT INTO stock VALUES (1, 'é')");
    assert_delivers("1:12:é");

    const char *keys[] = {"1:83:€", "1:80:", "1:64:é:\""};
    recorded_load records[3];
    kw_load *loads[3];
    for (size_t i = 0; i < 3; i++) {
        assert_true(recorded_load_init(&records[i], source, text_bytes(keys[i])));
        loads[i] = &records[i].load;
    }
    assert_ok(source->load_many(source->context, loads, 3, &error), &error);
    assert_string_equal(records[0].value, "new");
    assert_null(records[1].value);
    assert_string_equal(records[2].value, "old");
    for (size_t i = 0; i < 3; i++) {
        recorded_load_clear(&records[i]);
    }
}

static void a_scan_pages_by_all_the_columns(void **state) {
    (void)state;
    sql("CREATE TABLE items (shop int, code text, value text, PRIMARY KEY (shop, code));"
        "INSERT INTO items SELECT n %% 3, n FROM generate_series(1, 12000) n");
    use_two_columns();
    open_source();
    assert_ok(record_scan(&scan, source), &scan.error);
    assert_int_equal(scan.keys.count, 12000);
    assert_true(key_list_has(&scan.keys, "1:24:9998"));
}

static void an_expression_is_the_key(void **state) {
    (void)state;
    sql("CREATE TABLE items (email text, value text); INSERT INTO items VALUES ('Ann@X', 'ann')");
    options.key_column = "email";
    options.key_expression = "lower(items.email) -- as the index has it";
    open_guard();
    assert_gets("ann@x", "ann");
    assert_gets("Ann@X", NULL);
    sql("INSERT INTO items VALUES ('BO@X', 'bo'); UPDATE items SET email = 'Cy@X' WHERE value = "
        "'ann'");
    assert_gets("bo@x", "bo");
    assert_gets("cy@x", "ann");
    assert_gets("ann@x", NULL);
}

static void an_expression_that_fails_is_a_gap_and_no_failed_write(void **state) {
    (void)state;
    create_items("text");
    options.key_expression = "id::int";
    open_source();
    open_feed();
    sql("INSERT INTO items VALUES ('007')");
    assert_delivers("7");
    assert_loads(source, "+7", "some");
    sql("INSERT INTO items VALUES ('8'), ('eight')");
    assert_gap(&reader, feed);
}

static void the_triggers_must_read_an_expression_as_the_source_does(void **state) {
    (void)state;
    create_items("varchar");
    sql("CREATE FUNCTION lower(varchar) RETURNS text LANGUAGE sql AS 'SELECT upper($1)';"
        "CREATE DOMAIN word AS text");
    options.key_expression = "lower(id)";
    assert_int_equal(kw_postgres_feed_install(&options, &error), KW_ERR_IO);
    assert_contains(error.message, "must name the schema of lower()");
    options.key_expression = "id::word";
    assert_int_equal(kw_postgres_feed_install(&options, &error), KW_ERR_IO);
    assert_contains(error.message, "\"word\" does not exist");
    options.key_expression = "public.lower(id)";
    open_feed();
    sql("INSERT INTO items VALUES ('a')");
    assert_delivers("A");
}

static void make_word(char *word, unsigned *seed) {
    static const char *const letters[] = {"a", "A", "é", "É", "i", "I", "İ",
                                          "ı", "ß", "ẞ", "σ", "ς", "Σ", "K",
                                          "k", "Ⱥ", "ⱥ", "𐐀", "𐐨", " ", "\xcc\x87"};
    for (int length = 1 + rand_r(seed) % 2; length > 0; length--) {
        word = stpcpy(word, letters[(size_t)rand_r(seed) % (sizeof letters / sizeof *letters)]);
    }
}

/* Half of the rows come by the scan, and half by the feed. The type is off the search path. */
static void check_citext_in(const char *database, const char *locale) {
    sql("CREATE DATABASE %s TEMPLATE template0 %s", database, locale);
    options.url = url_for("postgres", database);
    test_sql *session = test_sql_open(options.url);
    test_sql_run(session, "CREATE SCHEMA other; CREATE EXTENSION citext SCHEMA other;"
                          "SET search_path = public, other; SET client_encoding = 'UTF8';"
                          "CREATE TABLE items (id citext PRIMARY KEY, value text DEFAULT 'some')");
    unsigned seed = 1;
    char word[16];
    for (int row = 0; row < 80; row++) {
        if (row == 40) {
            open_guard();
        }
        make_word(word, &seed);
        test_sql_run(session, "INSERT INTO items VALUES ('%s') ON CONFLICT DO NOTHING", word);
    }
    for (int lookup = 0; lookup < 250; lookup++) {
        make_word(word, &seed);
        const char *value = test_sql_run(session, "SELECT value FROM items WHERE id = '%s'", word);
        assert_gets(word, value[0] != '\0' ? value : NULL);
    }
    test_sql_close(session);
    close_guard(NULL);
}

static void citext_agrees_with_the_server(void **state) {
    (void)state;
    check_citext_in("plain", "LOCALE 'C'");
    check_citext_in("unicode", "LOCALE 'C.UTF-8'");
    if (PQserverVersion(test_sql_handle(admin)) >= 150000) {
        check_citext_in("icu", "LOCALE_PROVIDER icu ICU_LOCALE 'en'");
        sql("CREATE DATABASE turkish TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'tr'");
        options.url = url_for("postgres", "turkish");
        test_sql *session = test_sql_open(options.url);
        test_sql_run(session,
                     "CREATE EXTENSION citext; CREATE TABLE items (id citext, value text)");
        test_sql_close(session);
        assert_source_refused(KW_ERR_UNSUPPORTED, "the case of I");
    }
}

#define KEY_TEST(test) cmocka_unit_test_teardown(test, close_guard)

int run_keys(void) {
    const struct CMUnitTest tests[] = {
        KEY_TEST(each_part_is_spelled_by_its_type),
        KEY_TEST(a_scan_pages_by_all_the_columns),
        KEY_TEST(an_expression_is_the_key),
        KEY_TEST(an_expression_that_fails_is_a_gap_and_no_failed_write),
        KEY_TEST(the_triggers_must_read_an_expression_as_the_source_does),
        KEY_TEST(citext_agrees_with_the_server),
    };
    return cmocka_run_group_tests_name("PostgreSQL keys", tests, NULL, NULL);
}
