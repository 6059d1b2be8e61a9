/* The application must not be able to tell that the feed is there. */
#include "database.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* Writes of every kind, then migrations, each followed by a look at what it left behind. */
static const char *const script[] = {
    "SELECT setval('items_id_seq', 500), setseed(0.5)",
    "INSERT INTO items (value) VALUES ('a') RETURNING *; SELECT lastval(), random()",
    "INSERT INTO items (value) SELECT 'b' FROM generate_series(1, 99); SELECT lastval(), random()",
    "INSERT INTO prices SELECT id, 1 FROM items; UPDATE prices SET cents = 2; SELECT lastval()",
    "INSERT INTO items VALUES (501, 'twice')",
    "INSERT INTO items VALUES (501, 'c'), (7, 'd') ON CONFLICT (id) DO UPDATE SET value = 'e'",
    "WITH gone AS (DELETE FROM items WHERE id > 503 RETURNING id)"
    " INSERT INTO items SELECT -min(id) FROM gone RETURNING *",
    "BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; INSERT INTO items VALUES (8); ROLLBACK TO s;"
    " INSERT INTO items VALUES (9); RESET ALL; UPDATE items SET id = 10 WHERE id = 9;"
    " SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'transactionid';"
    " SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND relation::regclass::text ~ "
    "'keyw';"
    " COMMIT",
    "DO $$ DECLARE n int; BEGIN UPDATE items SET value = value; GET DIAGNOSTICS n = ROW_COUNT;"
    " RAISE '% rows, found %', n, FOUND; END $$",
    "ALTER TABLE items ALTER id TYPE int; INSERT INTO items VALUES (11); DELETE FROM prices",
    "ALTER TABLE items RENAME id TO code; INSERT INTO items VALUES (12); UPDATE items SET code = "
    "code",
    "ALTER TABLE items RENAME code TO id; ALTER TABLE prices DROP item",
    "INSERT INTO prices VALUES (3); UPDATE prices SET cents = 4; TRUNCATE prices",
    "CREATE TABLE parent (LIKE items) PARTITION BY LIST (id);"
    " ALTER TABLE parent ATTACH PARTITION items DEFAULT; INSERT INTO parent VALUES (13);"
    " ALTER TABLE parent DETACH PARTITION items",
    "ALTER TABLE items RENAME TO things; INSERT INTO things VALUES (14)",
    "ALTER TABLE things RENAME TO items; ALTER SCHEMA public RENAME TO other",
    "INSERT INTO other.items VALUES (15); UPDATE other.items SET value = 'f' WHERE id = 15",
    "ALTER SCHEMA other RENAME TO public; SELECT * FROM items ORDER BY id",
    "SELECT name, setting FROM pg_settings WHERE source NOT IN ('default', 'override') ORDER BY 1",
    "DROP TABLE items, prices, parent"};

static char *run_script(bool with_feed) {
    static const kw_dependency prices = {.table = "prices", .column = "item"};
    sql("ALTER SCHEMA public OWNER TO alice; GRANT CREATE ON DATABASE postgres TO alice");
    test_sql *application = test_sql_open(url_for("alice", "postgres"));
    test_sql_run(application, "CREATE TABLE items (id bigserial PRIMARY KEY, value text);"
                              "CREATE TABLE prices (item bigint, cents int)");
    options.depends_on = &prices;
    options.depends_on_count = 1;
    if (with_feed) {
        open_feed();
    }
    char *transcript = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&transcript, &length);
    for (size_t i = 0; i < sizeof script / sizeof *script; i++) {
        test_sql_try(application, "%s", script[i]);
        fprintf(out, "%zu: %s%s\n", i, test_sql_rows(application), test_sql_error(application));
        if (with_feed) {
            record_poll(&reader, feed);
        }
    }
    fclose(out);
    test_sql_close(application);
    return transcript;
}

static void a_script_sees_the_same_with_and_without_the_feed(void **state) {
    (void)state;
    char *without = run_script(false);
    char *with = run_script(true);
    assert_contains(without, "501|a\n501|");
    assert_contains(without, "15|f\n");
    assert_string_equal(with, without);
    assert_true(key_list_has_range(&reader.keys, 501, 600));
    free(without);
    free(with);
}

static void lastval_is_the_writers_own(void **state) {
    (void)state;
    create_items("bigserial");
    sql("SELECT setval('items_id_seq', 500); GRANT ALL ON items, items_id_seq TO bob");
    open_feed();
    assert_string_equal(sql("SET ROLE bob; INSERT INTO items DEFAULT VALUES; SELECT lastval()"),
                        "501");
    sql("RESET ROLE; SET track_counts = off; INSERT INTO items SELECT generate_series(1, 400);"
        "RESET track_counts; INSERT INTO items VALUES (0)");
    assert_caught_up(&reader, feed);
    assert_int_equal(reader.keys.count, 402);
}

/* The subscriber has a feed of its own, which must hear of the rows that it is sent. */
static void logical_replication_goes_on(void **state) {
    (void)state;
    create_items("int");
    sql("CREATE PUBLICATION everything FOR ALL TABLES");
    sql("CREATE DATABASE copy");
    sql("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')");
    test_sql *copy = test_sql_open(url_for("postgres", "copy"));
    test_sql_run(copy, "CREATE TABLE items (id int PRIMARY KEY, value text)");
    test_sql_run(copy,
                 "CREATE SUBSCRIPTION copy CONNECTION '%s' PUBLICATION everything"
                 " WITH (create_slot = false, copy_data = false)",
                 server->url);
    install();
    assert_string_equal(sql("SELECT string_agg(tablename, ' ') FROM pg_publication_tables"),
                        "items");
    options.url = url_for("postgres", "copy");
    open_feed();
    sql("INSERT INTO items VALUES (1), (2); DELETE FROM items WHERE id = 1");
    assert_eventually(strcmp(test_sql_run(copy, "SELECT sum(id) FROM items"), "2") == 0);
    assert_delivers("1 2 1");
    test_sql_run(copy, "DROP SUBSCRIPTION copy");
    test_sql_close(copy);
    sql("DROP PUBLICATION everything");
}

static void a_renamed_schema_fails_no_write(void **state) {
    (void)state;
    create_items("int");
    open_feed();
    sql("INSERT INTO items VALUES (1); ALTER SCHEMA public RENAME TO other;"
        "INSERT INTO other.items VALUES (2); DELETE FROM other.items");
    assert_broken("no such table");
    options.schema = "other";
    kw_feed_close(feed);
    reader.cursor_length = 0;
    open_feed();
    sql("INSERT INTO other.items VALUES (3)");
    assert_delivers("3");
}

static void hand_over_to_bob(void) {
    sql("REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT ALL ON SCHEMA public TO alice, bob;"
        "ALTER TABLE items OWNER TO alice");
    open_feed();
    sql("ALTER TABLE items OWNER TO bob");
    assert_gap(&reader, feed);
}

static void a_former_owner_may_lose_its_rights(void **state) {
    (void)state;
    create_items("int");
    hand_over_to_bob();
    sql("REVOKE ALL ON SCHEMA public FROM alice; INSERT INTO items VALUES (1)");
    assert_broken("has lost USAGE");
    install();
    assert_gap(&reader, feed);
    sql("INSERT INTO items VALUES (2)");
    assert_delivers("2");
    sql("REVOKE ALL ON " CHANGES " FROM bob; INSERT INTO items VALUES (3)");
    assert_broken("INSERT on the log");
    install();
    assert_gap(&reader, feed);
    sql("DROP TABLE " CHANGES "; INSERT INTO items VALUES (4)");
    assert_broken("not installed");
}

static void a_write_that_lacked_the_rights_is_not_forgotten(void **state) {
    (void)state;
    create_items("int");
    hand_over_to_bob();
    test_sql *slow = test_sql_open(server->url);
    sql("REVOKE ALL ON SCHEMA public FROM alice");
    test_sql_run(slow, "BEGIN; INSERT INTO items VALUES (1)");
    sql("GRANT ALL ON SCHEMA public TO alice");
    assert_broken("could not be recorded is still open");
    test_sql_run(slow, "COMMIT");
    test_sql_close(slow);
    assert_gap(&reader, feed);
}

static void a_new_owner_can_add_partitions(void **state) {
    (void)state;
    sql("CREATE TABLE items (id int) PARTITION BY LIST (id)");
    hand_over_to_bob();
    sql("SET ROLE bob; CREATE TABLE one PARTITION OF items DEFAULT; RESET ROLE");
    assert_gap(&reader, feed);
    /* That takes the right to run the function, which must not serve any other table. */
    sql("SET ROLE bob; INSERT INTO items VALUES (1); CREATE TABLE unrelated (id int);"
        "CREATE TRIGGER borrowed AFTER INSERT ON unrelated FOR EACH ROW"
        " EXECUTE FUNCTION " FEED "_record(); INSERT INTO unrelated VALUES (2)");
    assert_delivers("1");
}

static void a_table_that_becomes_a_partition_is_still_recorded(void **state) {
    (void)state;
    create_items("int");
    open_feed();
    sql("CREATE TABLE parent (LIKE items) PARTITION BY LIST (id);"
        "ALTER TABLE parent ATTACH PARTITION items DEFAULT; INSERT INTO parent VALUES (1);"
        "ALTER TABLE parent DETACH PARTITION items; INSERT INTO items VALUES (2)");
    assert_delivers("1 2");
}

/* The feed polls all the while, and has the time of a slow index between the tables and their
 * triggers. */
static void keep_installed_lets_a_restore_finish(void **state) {
    (void)state;
    create_items("int");
    sql("INSERT INTO items VALUES (1);"
        "CREATE FUNCTION slowly(n int) RETURNS int IMMUTABLE LANGUAGE sql"
        " AS 'SELECT n FROM pg_sleep(0.3)'; CREATE INDEX ON items (slowly(id))");
    options.keep_installed = true;
    open_feed();
    char command[1024];
    snprintf(command, sizeof command,
             "cd '%s' && PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH &&"
             " pg_dump -Fc -f dump '%s' && pg_restore --clean --exit-on-error -d '%s' dump",
             test_directory(), server->url, server->url);
    FILE *restore = popen(command, "r");
    assert_non_null(restore);
    bool waited = false;
    while (poll(&(struct pollfd){.fd = fileno(restore), .events = POLLIN}, 1, 10) == 0) {
        waited |= record_poll(&reader, feed) < 0 && strstr(reader.error.message, "restored");
    }
    assert_int_equal(pclose(restore), 0);
    assert_true(waited);
    assert_ok(record_poll(&reader, feed), &reader.error);
    sql("INSERT INTO items VALUES (2)");
    assert_delivers("2");
}

int run_guest(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_script_sees_the_same_with_and_without_the_feed),
        TEST(lastval_is_the_writers_own),
        TEST(logical_replication_goes_on),
        TEST(a_renamed_schema_fails_no_write),
        TEST(a_former_owner_may_lose_its_rights),
        TEST(a_write_that_lacked_the_rights_is_not_forgotten),
        TEST(a_new_owner_can_add_partitions),
        TEST(a_table_that_becomes_a_partition_is_still_recorded),
        TEST(keep_installed_lets_a_restore_finish),
    };
    return cmocka_run_group_tests_name("PostgreSQL as a guest", tests, NULL, NULL);
}
