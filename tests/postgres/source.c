#include "database.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void mistakes_are_named_at_open(void **state) {
    (void)state;
    assert_source_refused(KW_ERR_INVALID, "no table \"items\"");
    create_items("int");
    options.value_expression = "valeu";
    assert_source_refused(KW_ERR_IO, "valeu");
    options.key_column = "Id";
    assert_source_refused(KW_ERR_INVALID, "no column \"Id\"");
    options.schema = "shop";
    assert_source_refused(KW_ERR_INVALID, "no table \"shop\".\"items\"");
    options.url = NULL;
    assert_source_refused(KW_ERR_INVALID, "url is required");
    options.table = NULL;
    assert_source_refused(KW_ERR_INVALID, "table is required");
}

static void errors_hold_no_password(void **state) {
    (void)state;
    const char *starts[] = {"postgresql://nobody:hunter2",  "postgresql://alice:hunter2%zz",
                            "postgresql://alice:a@hunter2", "postgresql://127.0.0.1:hunter2/x",
                            "postgress://alice:hunter2",    "password=a hunter2"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        char url[200];
        snprintf(url, sizeof url, "%s@127.0.0.1:%d/postgres", starts[i], server->port);
        options.url = url;
        assert_source_refused(i == 0 ? KW_ERR_IO : KW_ERR_INVALID, i == 0 ? "nobody" : "url");
        assert_null(strstr(error.message, "hunter2"));
    }
}

static void notices_are_not_printed(void **state) {
    (void)state;
    create_items("int");
    FILE *printed = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(printed), STDERR_FILENO);
    kw_status status =
        kw_postgres_feed_uninstall(&options, &error); /* "does not exist, skipping" */
    dup2(saved, STDERR_FILENO);
    close(saved);
    assert_ok(status, &error);
    assert_int_equal(lseek(fileno(printed), 0, SEEK_END), 0);
    fclose(printed);
}

static void values_may_be_binary_or_null(void **state) {
    (void)state;
    sql("CREATE TABLE items (id int, value bytea);"
        "INSERT INTO items VALUES (1, '\\x00ff5c'), (2, NULL), (NULL, '')");
    open_source();
    recorded_load record;
    assert_ok(record_load(&record, source, text_bytes("1")), &record.error);
    assert_int_equal(record.length, 3);
    assert_memory_equal(record.value, "\0\xff\\", 3);
    recorded_load_clear(&record);
    assert_loads(source, "2", "");
    options.value_expression = NULL;
    open_source();
    assert_null(source->load);
}

static void a_batch_keeps_odd_keys_apart(void **state) {
    (void)state;
    const char *keys[] = {"", "NULL", "a\",\"b", "{", "\\", " a ", "a"};
    enum { COUNT = sizeof keys / sizeof *keys };
    sql("CREATE TABLE stored (id text); CREATE VIEW items AS SELECT id, id AS value FROM stored");
    open_source();
    recorded_load records[COUNT];
    kw_load *loads[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        sql("INSERT INTO stored VALUES ('%s'), ('%s')", keys[i], keys[i]);
        recorded_load_init(&records[i], source, text_bytes(keys[i]));
        loads[i] = &records[i].load;
    }
    assert_ok(source->load_many(source->context, loads, COUNT, &error), &error);
    assert_ok(record_scan(&scan, source), &scan.error);
    for (size_t i = 0; i < COUNT; i++) {
        assert_non_null(records[i].value);
        assert_string_equal(records[i].value, keys[i]);
        assert_true(key_list_has(&scan.keys, keys[i]));
        recorded_load_clear(&records[i]);
    }
}

static void bad_data_in_a_row_is_a_failure(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1, 'not a number')");
    options.value_expression = "value::int";
    open_source();
    assert_load_fails("1", KW_ERR_IO, "22P02");
}

static void a_scan_lists_rows_that_may_appear_later(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1, '2001-01-01'), (2, '2999-01-01')");
    options.row_condition = "value::date <= now() OR false -- published";
    open_source();
    assert_loads(source, "1", "2001-01-01");
    assert_loads(source, "2", NULL);
    assert_ok(record_scan(&scan, source), &scan.error);
    assert_true(key_list_has_range(&scan.keys, 1, 2));
}

static kw_status check_that_nothing_is_held(recorded_scan *record) {
    if (record->keys.count % 10000 == 1) {
        sql("BEGIN; LOCK items NOWAIT; COMMIT");
        assert_true(sql_is_true("SELECT bool_and(backend_xmin IS NULL) FROM " OUR_SESSIONS));
    }
    return KW_OK;
}

static void every_kind_of_table_is_scanned_with_nothing_held(void **state) {
    (void)state;
    const char *tables[] = {
        "CREATE TABLE items (id int, value text)",
        "CREATE TABLE items (id int, value text); CREATE INDEX ON items (id)",
        ("CREATE TABLE items (id int UNIQUE, value text) PARTITION BY RANGE (id);"
         "CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (500);"
         "CREATE TABLE high PARTITION OF items DEFAULT")};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        sql("%s; INSERT INTO items VALUES (NULL);"
            "INSERT INTO items SELECT generate_series(12000, 1, -1)",
            tables[i]);
        open_source();
        scan.after_key = check_that_nothing_is_held;
        assert_ok(record_scan(&scan, source), &scan.error);
        assert_int_equal(scan.keys.count, 12000);
        assert_true(key_list_has_range(&scan.keys, 1, 12000));
        sql("DROP TABLE items");
    }
}

static void row_security_is_refused_whenever_it_comes(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1); GRANT SELECT ON items TO alice");
    options.url = url_for("alice", "postgres");
    open_source();
    assert_loads(source, "1", "some");
    sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY");
    assert_load_fails("1", KW_ERR_IO, "row-level security");
    end_our_sessions();
    assert_load_fails("1", KW_ERR_UNSUPPORTED, "row-level security");
    assert_int_equal(record_scan(&scan, source), KW_ERR_UNSUPPORTED);
    assert_source_refused(KW_ERR_UNSUPPORTED, "row-level security");
    options.url = server->url;
    open_source();
    assert_loads(source, "1", "some");
}

static void migrations_are_followed_or_refused(void **state) {
    (void)state;
    create_items("int");
    open_source();
    sql("ALTER TABLE items ALTER id TYPE bigint, ALTER value TYPE varchar;"
        "INSERT INTO items VALUES (5000000000)");
    assert_loads(source, "5000000000", "some");
    char *identity = strdup(source->identity);
    open_source();
    assert_string_equal(source->identity, identity);
    sql("ALTER TABLE items ALTER id TYPE text");
    assert_int_equal(record_scan(&scan, source), KW_ERR_UNSUPPORTED);
    assert_contains(scan.error.message, "changed from bigint to text");
    open_source();
    assert_string_not_equal(source->identity, identity);
    free(identity);
}

static bool cancelled_once_it_waits(kw_scan *unused) {
    (void)unused;
    return sql_is_true("SELECT pg_stat_clear_snapshot();"
                       "SELECT count(*) > 0 FROM " OUR_SESSIONS " AND wait_event_type = 'Lock'");
}

static size_t added;

static kw_status count_key(kw_scan *unused, const void *key, size_t length) {
    (void)unused, (void)key, (void)length;
    added++;
    return KW_OK;
}

static void abandoned_queries_end_on_the_server(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1)");
    options.value_expression = "pg_sleep(600)";
    open_source();
    assert_load_fails("1", KW_ERR_TIMEOUT, "");
    assert_eventually(
        sql_is_true("SELECT count(*) = 0 FROM " OUR_SESSIONS " AND state = 'active'"));

    sql("BEGIN; LOCK items");
    kw_scan waiting = {.size = sizeof waiting, .cancelled = cancelled_once_it_waits};
    assert_int_equal(source->scan(source->context, &waiting, &error), KW_ERR_CANCELLED);
    assert_eventually(!cancelled_once_it_waits(NULL));
}

static void null_out_pointers_are_refused(void **state) {
    (void)state;
    assert_int_equal(kw_postgres_source_open(NULL, &options, &error), KW_ERR_INVALID);
    assert_int_equal(kw_postgres_feed_open(NULL, &options, &error), KW_ERR_INVALID);
    assert_int_equal(kw_postgres_feed_sql(NULL, &options, &error), KW_ERR_INVALID);
    assert_int_equal(kw_postgres_feed_status(NULL, &options, &error), KW_ERR_INVALID);
    assert_contains(error.message, "status is NULL");
}

static void an_empty_condition_is_none(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1)");
    options.row_condition = " \n";
    open_source();
    assert_loads(source, "1", "some");
}

static bool commit_once_it_waits(kw_scan *unused) {
    if (cancelled_once_it_waits(unused)) {
        sql("COMMIT");
    }
    return false;
}

static void a_scan_that_waits_for_a_rewrite_sees_every_row(void **state) {
    (void)state;
    const char *tables[][2] = {
        {"stored", "CREATE TABLE stored (id int, value text); CREATE VIEW items AS TABLE stored"},
        {"items", "CREATE TABLE items (id int, value text) PARTITION BY LIST (id);"
                  "CREATE TABLE stored PARTITION OF items DEFAULT"}};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        sql("%s; INSERT INTO items SELECT generate_series(1, 100)", tables[i][1]);
        open_source();
        sql("BEGIN; ALTER TABLE %s ADD u uuid DEFAULT gen_random_uuid()", tables[i][0]);
        added = 0;
        kw_scan waiting = {
            .size = sizeof waiting, .add = count_key, .cancelled = commit_once_it_waits};
        assert_ok(source->scan(source->context, &waiting, &error), &error);
        assert_int_equal(added, 100);
        sql("DROP TABLE %s CASCADE", tables[i][0]);
    }
}

static kw_status end_the_idle_session(recorded_scan *record) {
    if (record->keys.count == 1) {
        end_our_sessions();
    }
    return KW_OK;
}

static void a_paused_scan_outlives_its_session(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items SELECT generate_series(1, 10001)");
    open_source();
    scan.after_key = end_the_idle_session;
    assert_ok(record_scan(&scan, source), &scan.error);
    assert_int_equal(scan.keys.count, 10001);
}

static kw_status open_guard_on(const char *table, const char *key_column) {
    options.table = table;
    options.key_column = key_column;
    open_source();
    kw_guard *guard = NULL;
    const kw_guard_options settings = {
        .size = sizeof settings, .name = "items", .source = source, .feed = feed};
    const kw_status status = kw_guard_open(&guard, &settings, &error);
    kw_guard_close(guard);
    return status;
}

static void a_source_must_have_the_key_of_its_feed(void **state) {
    (void)state;
    sql("CREATE TABLE items (id int, slug text, value text);"
        "CREATE VIEW live AS SELECT slug AS id, id AS code, value FROM items WHERE value <> '';"
        "CREATE VIEW nested AS SELECT * FROM (TABLE live) inner_one;"
        "CREATE VIEW computed AS SELECT id + 0 AS code, value FROM items");
    open_feed();
    assert_int_equal(open_guard_on("items", "slug"), KW_ERR_INVALID);
    assert_contains(error.message, "slug");
    assert_int_equal(open_guard_on("live", "id"), KW_ERR_INVALID);
    assert_int_equal(open_guard_on("nested", "id"), KW_ERR_INVALID);
    const char *views[] = {"live", "nested", "computed"};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        assert_ok(open_guard_on(views[i], "code"), &error);
        assert_null(source->warning);
    }
}

int run_source(void) {
    const struct CMUnitTest tests[] = {
        TEST(mistakes_are_named_at_open),
        TEST(errors_hold_no_password),
        TEST(notices_are_not_printed),
        TEST(values_may_be_binary_or_null),
        TEST(a_batch_keeps_odd_keys_apart),
        TEST(bad_data_in_a_row_is_a_failure),
        TEST(a_scan_lists_rows_that_may_appear_later),
        TEST(every_kind_of_table_is_scanned_with_nothing_held),
        TEST(row_security_is_refused_whenever_it_comes),
        TEST(migrations_are_followed_or_refused),
        TEST(abandoned_queries_end_on_the_server),
        TEST(null_out_pointers_are_refused),
        TEST(an_empty_condition_is_none),
        TEST(a_scan_that_waits_for_a_rewrite_sees_every_row),
        TEST(a_paused_scan_outlives_its_session),
        TEST(a_source_must_have_the_key_of_its_feed),
    };
    return cmocka_run_group_tests_name("PostgreSQL source", tests, NULL, NULL);
}
