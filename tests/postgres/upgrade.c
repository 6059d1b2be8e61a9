/* Logs and cursors of release 1.0, and its instances, which run install_1_0.sql when they open and
 * whenever they find the triggers altered. */
#include "database.h"

#include <stdio.h>
#include <stdlib.h>

/* What an instance of release 1.0 makes its life from. A change is a gap to it. */
static char *as_1_0_sees_it(void) {
    return strdup(sql("SELECT string_agg(concat_ws(':', c.oid, relfilenode, y.xmin, a.xmin, t.oid,"
                      "   t.xmin, p.xmin), ' ' ORDER BY c.oid)"
                      " FROM pg_class c JOIN pg_type y ON y.oid = reltype"
                      " LEFT JOIN pg_attribute a ON attrelid = c.oid AND attname = 'id'"
                      " LEFT JOIN pg_trigger t ON tgrelid = c.oid AND tgname = '" FEED "'"
                      " LEFT JOIN pg_proc p ON p.oid = tgfoid"
                      " WHERE relname IN ('items', '" CHANGES "', '" MARKS "', '" PRUNED "')"));
}

static void assert_neither_undoes_the_other(void) {
    install();
    char *before = as_1_0_sees_it();
    run_sample("install_1_0.sql");
    install();
    char *after = as_1_0_sees_it();
    assert_string_equal(after, before);
    free(before);
    free(after);
}

/* The cursor that such an instance has at the head. */
static void take_cursor_of_1_0(void) {
    char *end = stpcpy(reader.cursor, sql("SELECT concat_ws(' ', 'pg1', life, 0,"
                                          " pg_current_snapshot()) FROM " MARKS " LIMIT 1"));
    uint32_t hash = 2166136261U;
    for (const char *byte = reader.cursor; byte < end; byte++) {
        hash = (hash ^ (uint8_t)*byte) * 16777619U;
    }
    reader.cursor_length = (size_t)(end - reader.cursor) + (size_t)sprintf(end, " %08x", hash);
}

static void an_old_log_is_repaired_and_its_cursors_go_on(void **state) {
    (void)state;
    create_items("bigserial");
    run_sample("install_1_0.sql");
    take_cursor_of_1_0();
    assert_string_equal(sql("SELECT setval('items_id_seq', 500);"
                            "INSERT INTO items DEFAULT VALUES; SELECT lastval()"),
                        "1");
    assert_contains(feed_status().unseen, "lastval");
    assert_neither_undoes_the_other();
    assert_string_equal(sql("INSERT INTO items DEFAULT VALUES; SELECT lastval()"), "502");
    assert_null(strstr(feed_status().unseen, "lastval"));

    assert_ok(kw_postgres_feed_open(&feed, &options, &error), &error);
    assert_delivers("501 502");
    reader.cursor_length = 0;
    reader.history = KW_MINUTES(5);
    assert_delivers("501 502");
    assert_int_equal(reader.poll.history, KW_MINUTES(5));
}

static void keep_installed_upgrades_at_open(void **state) {
    (void)state;
    create_items("bigserial");
    run_sample("install_1_0.sql");
    options.keep_installed = true;
    assert_ok(kw_postgres_feed_open(&feed, &options, &error), &error);
    assert_string_equal(sql("INSERT INTO items VALUES (nextval('items_id_seq') + 5), (9);"
                            "SELECT lastval()"),
                        "1");
}

static void an_old_instance_may_come_to_a_new_log(void **state) {
    (void)state;
    create_items("int");
    open_feed();
    run_sample("install_1_0.sql");
    assert_gap(&reader, feed);
    assert_neither_undoes_the_other();
    sql("INSERT INTO items VALUES (1), (2); UPDATE items SET id = 3 WHERE id = 2");
    assert_delivers("1 2 2 3");
}

static void the_old_trigger_goes_when_the_operator_says(void **state) {
    (void)state;
    create_items("int");
    run_sample("install_1_0.sql");
    open_feed();
    /* It says nothing of this write, so the renaming itself must count. */
    sql("ALTER TABLE items RENAME id TO k; INSERT INTO items VALUES (1);"
        "ALTER TABLE items RENAME k TO id");
    assert_gap(&reader, feed);
    assert_contains(feed_status().unseen, "DROP FUNCTION \"public\"." FEED "_record CASCADE");
    sql("DROP FUNCTION " FEED "_record CASCADE");
    install();
    assert_string_equal(feed_status().unseen, "");
    assert_gap(&reader, feed);
    assert_string_equal(sql("SELECT relpersistence FROM pg_class WHERE relname = '" MARKS "'"),
                        "u");
}

static void an_old_log_leaves_a_publication_of_all_tables(void **state) {
    (void)state;
    create_items("int");
    run_sample("install_1_0.sql");
    sql("CREATE PUBLICATION all_tables FOR ALL TABLES");
    install();
    assert_string_equal(sql("SELECT string_agg(tablename, ' ') FROM pg_publication_tables"
                            " WHERE pubname = 'all_tables'; DROP PUBLICATION all_tables"),
                        "items");
    assert_neither_undoes_the_other();
}

static void an_old_trigger_without_its_rights_is_mended(void **state) {
    (void)state;
    create_items("int");
    sql("REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT ALL ON SCHEMA public TO bob;"
        "ALTER TABLE items OWNER TO alice");
    run_sample("install_1_0.sql");
    sql("ALTER TABLE items OWNER TO bob");
    assert_feed_refused("has lost USAGE");
    open_feed();
    sql("INSERT INTO items VALUES (1)");
    assert_delivers("1");
}

static void everything_reaches_old_instances_too(void **state) {
    (void)state;
    create_items("int");
    run_sample("install_1_0.sql");
    open_feed();
    assert_ok(kw_postgres_feed_record(&options, NULL, 0, KW_CHANGE_EVERYTHING, &error), &error);
    assert_true(sql_is_true("SELECT EXISTS (TABLE " PRUNED ") = "
                            "(current_setting('server_version_num')::int >= 150000)"));
    assert_gap(&reader, feed);
}

/* An old cursor says nothing of writes to a dependency before its triggers were there. */
static void a_dependency_needs_the_upgrade_and_a_new_cursor(void **state) {
    (void)state;
    create_items("int");
    sql("CREATE TABLE prices (item int)");
    run_sample("install_1_0.sql");
    take_cursor_of_1_0();
    options.depends_on = &(kw_dependency){.table = "prices", .column = "item"};
    options.depends_on_count = 1;
    assert_feed_refused("must be upgraded");
    assert_neither_undoes_the_other();
    assert_ok(kw_postgres_feed_open(&feed, &options, &error), &error);
    assert_gap(&reader, feed);
    sql("INSERT INTO prices VALUES (4)");
    assert_delivers("4");
    sql("DROP TABLE " CHANGES);
    run_sample("install_1_0.sql");
    sql("INSERT INTO prices VALUES (5)");
    assert_broken("must be upgraded");
}

/* Its transaction numbers lie in this cluster's future. */
static void the_sample_of_this_release_opens(void **state) {
    (void)state;
    run_sample("sample_1_1.sql");
    options.depends_on = &(kw_dependency){.table = "prices", .column = "item"};
    options.depends_on_count = 1;
    assert_ok(kw_postgres_feed_open(&feed, &options, &error), &error);
    assert_delivers("");
    sql("INSERT INTO items VALUES (2); INSERT INTO prices VALUES (1)");
    assert_delivers("2 1");
}

int run_upgrade(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_old_log_is_repaired_and_its_cursors_go_on),
        TEST(keep_installed_upgrades_at_open),
        TEST(an_old_instance_may_come_to_a_new_log),
        TEST(the_old_trigger_goes_when_the_operator_says),
        TEST(an_old_log_leaves_a_publication_of_all_tables),
        TEST(an_old_trigger_without_its_rights_is_mended),
        TEST(everything_reaches_old_instances_too),
        TEST(a_dependency_needs_the_upgrade_and_a_new_cursor),
        TEST(the_sample_of_this_release_opens),
    };
    return cmocka_run_group_tests_name("PostgreSQL upgrade", tests, NULL, NULL);
}
