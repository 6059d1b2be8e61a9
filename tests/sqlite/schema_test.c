/* Which changes of the schema the feed can go on through, and which are gaps. */
#include "fixture.h"

#include <stdlib.h>

/* Runs `meanwhile` as a bulk loader does: with the triggers dropped, and put back in their order.
 */
static void without_triggers(const char *meanwhile) {
    char *create = strdup(test_sql_run(
        session, "SELECT group_concat(sql, ';') FROM sqlite_schema WHERE type = 'trigger'"));
    char *drop =
        strdup(test_sql_run(session, "SELECT group_concat('DROP TRIGGER [' || name || ']', ';')"
                                     " FROM sqlite_schema WHERE type = 'trigger'"));
    run_sql("%s; %s; %s", drop, meanwhile, create);
    free(create);
    free(drop);
}

static void unrelated_objects_come_and_go_with_no_gap(void **state) {
    (void)state;
    run_sql("PRAGMA auto_vacuum = FULL; CREATE TABLE older(a)");
    follow_new_table("INT");
    static const char *const changes[] = {
        "CREATE TABLE scratch(a UNIQUE)",
        "ALTER TABLE scratch ADD COLUMN b",
        "ALTER TABLE scratch RENAME TO other",
        "DROP TABLE other",
        "CREATE TABLE scratch(a); DROP TABLE scratch",
        "CREATE TABLE scratch(a); CREATE INDEX i ON scratch(a); DROP TABLE scratch",
        "CREATE VIRTUAL TABLE words USING fts5(a); DROP TABLE words",
        "CREATE INDEX i ON items(value); ANALYZE; DROP INDEX i",
        "DROP TABLE older"};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        run_sql("INSERT INTO items(id) VALUES (1); %s; INSERT INTO items(id) VALUES (2)",
                changes[i]);
        assert_changes("1 2");
    }
    run_sql("CREATE TABLE scratch(a); DROP TABLE scratch");
    open_feed(); /* the cursor alone carries the proof */
    assert_changes("");
}

static void dropping_a_parent_table_logs_its_cascade(void **state) {
    (void)state;
    run_sql("PRAGMA foreign_keys = ON; CREATE TABLE owners(id INTEGER PRIMARY KEY);"
            "CREATE TABLE items(id INT, owner REFERENCES owners ON DELETE SET NULL);"
            "INSERT INTO owners VALUES (1); INSERT INTO items VALUES (7, 1)");
    install();
    follow();
    run_sql("DROP TABLE owners");
    assert_changes("7");
}

static void triggers_that_were_put_back_in_their_order_are_a_gap(void **state) {
    (void)state;
    follow_new_table("INT");
    for (int round = 0; round < 3; round++) {
        without_triggers("INSERT INTO items(id) VALUES (1)");
        assert_gap_then_follows();
    }
}

static void an_anchor_that_was_put_back_too_proves_nothing(void **state) {
    (void)state;
    follow_new_table("INT");
    run_sql("DROP TABLE [keyweir-anchor:items:id]");
    without_triggers("INSERT INTO items(id) VALUES (1)");
    install();
    assert_gap_then_follows();
    run_sql("DROP TABLE [keyweir-anchor:items:id]");
    without_triggers("INSERT INTO items(id) VALUES (2)");
    install();
    assert_gap_then_follows();
}

static void after_a_vacuum_every_change_is_a_gap_until_an_install(void **state) {
    (void)state;
    follow_new_table("INT");
    run_sql("VACUUM");
    assert_gap_then_follows();
    without_triggers("INSERT INTO items(id) VALUES (1)");
    assert_gap_then_follows();
    assert_contains(feed_status()->unseen, "costs a rebuild");
    install();
    assert_gap_then_follows();
    run_sql("CREATE TABLE scratch(a); DROP TABLE scratch");
    assert_changes("");
}

static void restore_a_migrated_copy(void) {
    follow();
    save_database("copy");
    test_sql *live = session;
    session = test_sql_open(beside_database("copy"));
    without_triggers("INSERT INTO items(id) VALUES (1)");
    run_sql("CREATE TABLE one_more(a)");
    test_sql_close(session);
    session = live;
    restore_database("copy", BY_BACKUP_API);
    assert_gap_then_follows();
}

static void restoring_a_copy_with_one_more_object_is_a_gap(void **state) {
    (void)state;
    create_items("INT");
    install();
    restore_a_migrated_copy();
}

static void the_same_holds_for_a_log_of_the_first_release(void **state) {
    (void)state;
    create_as_first_release();
    options.retention = KW_FOREVER;
    restore_a_migrated_copy();
}

static void a_new_shape_of_the_table_or_of_a_view_is_a_gap(void **state) {
    (void)state;
    run_sql(
        "CREATE TABLE items(id INT, value); CREATE VIEW shown AS SELECT * FROM items WHERE id > 5");
    install();
    follow();
    static const char *const changes[] = {
        "ALTER TABLE items ADD COLUMN note", "ALTER TABLE items DROP COLUMN note",
        "DROP VIEW shown; CREATE VIEW shown AS SELECT * FROM items"};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        run_sql("%s", changes[i]);
        assert_gap_then_follows();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(unrelated_objects_come_and_go_with_no_gap),
        FIXTURE_TEST(dropping_a_parent_table_logs_its_cascade),
        FIXTURE_TEST(triggers_that_were_put_back_in_their_order_are_a_gap),
        FIXTURE_TEST(an_anchor_that_was_put_back_too_proves_nothing),
        FIXTURE_TEST(after_a_vacuum_every_change_is_a_gap_until_an_install),
        FIXTURE_TEST(restoring_a_copy_with_one_more_object_is_a_gap),
        FIXTURE_TEST(the_same_holds_for_a_log_of_the_first_release),
        FIXTURE_TEST(a_new_shape_of_the_table_or_of_a_view_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
