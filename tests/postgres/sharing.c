/* Many tables on few connections, and connections across a fork. */
#include "database.h"

#include "support/child.h"
#include "support/proxy.h"

#include <stdio.h>
#include <unistd.h>

enum { TABLES = 9 };

static test_proxy *proxy;
static kw_source *sources[TABLES];
static kw_feed *feeds[TABLES];
static recorded_poll readers[TABLES];

static int open_tables(void **state) {
    (void)state;
    proxy = test_proxy_start(server->port);
    options.url = test_proxy_url(proxy, server->url);
    options.share_connections = true;
    options.keep_installed = true;
    for (int i = 0; i < TABLES; i++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", i);
        sql("CREATE TABLE %s AS SELECT 1 AS id, '%s' AS value", name, name);
        options.table = name;
        options.keep_installed = i > 0;
        install();
        assert_ok(kw_postgres_source_open(&sources[i], &options, &error), &error);
        assert_ok(kw_postgres_feed_open(&feeds[i], &options, &error), &error);
        assert_caught_up(&readers[i], feeds[i]);
    }
    options.table = NULL;
    return 0;
}

static int close_tables(void **state) {
    for (int i = 0; i < TABLES; i++) {
        kw_source_close(sources[i]);
        kw_feed_close(feeds[i]);
        recorded_poll_clear(&readers[i]);
        readers[i] = (recorded_poll){0};
    }
    test_proxy_stop(proxy);
    return tear_down(state);
}

/* A poll may answer from a round that began before it did. The second cannot. */
static kw_poll_outcome drain_freshly(int table) {
    const kw_poll_outcome outcome = drain_feed(&readers[table], feeds[table]);
    return outcome == KW_POLL_CAUGHT_UP && readers[table].keys.count == 0
               ? drain_feed(&readers[table], feeds[table])
               : outcome;
}

static uint64_t round_trips_of_a_round(int first) {
    const uint64_t before = test_proxy_round_trips(proxy);
    for (int i = first; i < TABLES; i++) {
        assert_caught_up(&readers[i], feeds[i]);
    }
    return test_proxy_round_trips(proxy) - before;
}

static void tables_share_connections_and_a_poll(void **state) {
    (void)state;
    assert_eventually(sql_is_true("SELECT count(*) = 2 FROM " OUR_SESSIONS));
    assert_eventually(round_trips_of_a_round(0) == 1);
    kw_source_close(sources[0]); /* which opened the pool */
    sources[0] = NULL;
    assert_loads(sources[3], "1", "t3");
    assert_loads(sources[4], "1", "t4");
    sql("INSERT INTO t5 VALUES (2); TRUNCATE t6");
    assert_int_equal(drain_freshly(5), KW_POLL_CAUGHT_UP);
    assert_true(key_list_has(&readers[5].keys, "2"));
    assert_int_equal(drain_freshly(6), KW_POLL_GAP);

    test_sql *slow = test_sql_open(server->url);
    test_sql_run(slow, "BEGIN; INSERT INTO t7 VALUES (3)");
    sql("INSERT INTO t7 VALUES (4); ALTER TABLE t8 DISABLE TRIGGER ALL");
    assert_int_equal(drain_freshly(7), KW_POLL_CAUGHT_UP);
    assert_int_equal(drain_freshly(8), KW_POLL_GAP);
    test_sql_run(slow, "COMMIT");
    test_sql_close(slow);
    assert_int_equal(drain_freshly(7), KW_POLL_CAUGHT_UP);
    assert_true(key_list_has(&readers[7].keys, "3"));
    sql("INSERT INTO t2 VALUES (5); DO $$ BEGIN EXECUTE (SELECT 'DELETE FROM ' || relname"
        " FROM pg_class WHERE relname LIKE 'keyweir_t2_%%_changes'); END $$");
    assert_int_equal(drain_freshly(2), KW_POLL_GAP);

    sql("DO $$ BEGIN EXECUTE (SELECT 'DROP TABLE ' || relname FROM pg_class"
        " WHERE relname LIKE 'keyweir_t0_%%_changes'); END $$");
    assert_eventually(record_poll(&readers[0], feeds[0]) != KW_OK);
    assert_int_equal(readers[0].poll.outcome, KW_POLL_BROKEN);
    assert_eventually(round_trips_of_a_round(1) == 1);
}

static int use_in_child(void) {
    recorded_load record;
    const bool works = !TEST_CHILD_MAY_CONNECT ||
                       (record_load(&record, source, text_bytes("1")) == KW_OK &&
                        strcmp(record.value, "some") == 0 && record_poll(&reader, feed) == KW_OK &&
                        key_list_has(&reader.keys, "1"));
    kw_source_close(source);
    kw_feed_close(feed);
    return works ? 0 : 1;
}

static void a_forked_child_makes_its_own_connections(void **state) {
    (void)state;
    create_items("int");
    open_source();
    open_feed();
    sql("INSERT INTO items VALUES (1)");
    assert_eventually(sql_is_true("SELECT count(*) = 2 FROM " OUR_SESSIONS));
    sql("CREATE TABLE before AS SELECT pid FROM " OUR_SESSIONS);
    const pid_t child = test_fork();
    if (child == 0) {
        test_exit_child(use_in_child());
    }
    assert_int_equal(test_await_child(child), 0);
    assert_loads(source, "1", "some");
    assert_delivers("1");
    assert_string_equal(sql("SELECT count(*) FROM before JOIN pg_stat_activity USING (pid)"), "2");
}

int run_sharing(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(tables_share_connections_and_a_poll, open_tables,
                                        close_tables),
        TEST(a_forked_child_makes_its_own_connections),
    };
    return cmocka_run_group_tests_name("PostgreSQL sharing", tests, NULL, NULL);
}
