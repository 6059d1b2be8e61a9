/* Slow, silent and broken connections, TLS, replicas and forks. */
#include "database.h"
#include "support/child.h"
#include "support/cut_replies.h"
#include "support/proxy.h"
#include "support/redis_tls.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static test_proxy *proxy;
static char url[1024];

static int set_up_proxy(void **state) {
    set_up(state);
    create_items("INT");
    sql("INSERT INTO items VALUES (1, 'one'), (2, 'two')");
    proxy = test_proxy_start(server->port);
    snprintf(url, sizeof url, "mysql://root@127.0.0.1:%d/shop", test_proxy_port(proxy));
    options.url = url;
    return 0;
}

static int tear_down_proxy(void **state) {
    tear_down(state);
    test_proxy_stop(proxy);
    return 0;
}

static kw_status load_within(const char *key, kw_duration time) {
    recorded_load record;
    recorded_load_init(&record, source, text_bytes(key));
    record.load.deadline = kw_now() + time;
    const kw_status status = source->load(source->context, &record.load, &error);
    recorded_load_clear(&record);
    return status;
}

static void loads_resume_though_connecting_outlasts_their_deadline(void **state) {
    (void)state;
    open_source();
    test_proxy_delay(proxy, KW_MILLISECONDS(60));
    test_proxy_cut_connections(proxy);
    assert_int_equal(load_within("1", KW_MILLISECONDS(400)), KW_ERR_TIMEOUT);
    assert_eventually(load_within("1", KW_MILLISECONDS(400)) == KW_OK);
}

static kw_source *another_source(void) {
    kw_source *opened = NULL;
    return kw_mysql_source_open(&opened, &options, &error) == KW_OK ? opened : NULL;
}

static kw_feed *another_feed(void) {
    kw_feed *opened = NULL;
    assert_ok(kw_mysql_feed_open(&opened, &options, &error), &error);
    return opened;
}

static void no_cut_in_a_reply_hides_a_row_or_a_change(void **state) {
    (void)state;
    /* Open then reads the collation's weights, in a long reply. */
    sql("ALTER TABLE items MODIFY id VARCHAR(20) COLLATE utf8mb4_general_ci");
    install();
    open_feed();
    sql("DELETE FROM items; INSERT INTO items WITH RECURSIVE n(i) AS"
        " (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500) SELECT i, 'some' FROM n");
    sql("UPDATE items SET value = REPEAT('x', 1000) WHERE id = 1");
    assert_cuts_hide_no_row(proxy, another_source, 500);
    assert_cuts_hide_no_change(proxy, another_feed, &reader, 500);
}

static void a_load_and_an_idle_poll_take_one_round_trip(void **state) {
    (void)state;
    install();
    open_source();
    open_feed();
    const uint64_t before = test_proxy_round_trips(proxy);
    assert_loads(source, "1", "one");
    assert_delivers(NULL);
    assert_int_equal(test_proxy_round_trips(proxy) - before, 2);
}

static void a_late_reply_is_dropped_and_its_connection_kept(void **state) {
    (void)state;
    options.max_connections = 1;
    open_source();
    bool kept = false;
    for (int tries = 0; !kept && tries < 10;
         tries++) { /* a stall can outlast the pool's patience */
        const uint64_t connections = test_proxy_connections(proxy);
        test_proxy_hold_replies(proxy, true);
        assert_int_equal(load_within("1", KW_MILLISECONDS(50)), KW_ERR_TIMEOUT);
        test_proxy_hold_replies(proxy, false);
        assert_loads(source, "2", "two");
        kept = test_proxy_connections(proxy) == connections;
    }
    assert_true(kept);
}

static void the_server_gives_up_when_the_caller_does(void **state) {
    (void)state;
    options.value_expression = "SLEEP(600)";
    open_source();
    assert_int_not_equal(load_within("1", KW_MILLISECONDS(100)), KW_ABSENT);
    assert_eventually(
        *sql("SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep'") == '\0');
}

static void a_silent_host_is_passed_over(void **state) {
    (void)state;
    snprintf(url, sizeof url, "mysql://root@127.0.0.1:%d,127.0.0.1:%d/shop", test_proxy_port(proxy),
             server->port);
    install();
    open_source();
    open_feed();
    test_proxy_silence(proxy, true);
    insert_range(3, 3);
    reader.timeout = KW_MILLISECONDS(200);
    assert_eventually((load_within("1", KW_MILLISECONDS(200)) == KW_OK) &
                      (record_poll(&reader, feed) == KW_OK));
    assert_true(key_list_has(&reader.keys, "3"));
}

static void *count_slowly(void *slow) {
    recorded_scan record = {0};
    uint64_t keys = 0;
    return record_count(&record, slow, &keys) == KW_OK && keys == 1 ? slow : NULL;
}

static void a_half_open_scan_is_noticed_and_a_slow_one_is_not_cut_short(void **state) {
    (void)state;
    open_source();
    sql("CREATE VIEW slow AS SELECT * FROM items WHERE id = 1 AND SLEEP(8) = 0");
    kw_source *slow = NULL;
    options.url = server->url;
    options.table = "slow";
    options.value_expression = NULL;
    assert_ok(kw_mysql_source_open(&slow, &options, &error), &error);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, count_slowly, slow), 0);
    test_proxy_forget_connections(proxy);
    const kw_status scanned = record_scan(&scan, source);
    void *counted = NULL;
    pthread_join(thread, &counted);
    kw_source_close(slow);
    assert_int_equal(scanned, KW_ERR_TIMEOUT);
    assert_non_null(counted);
    assert_ok(record_scan(&scan, source), &scan.error);
}

static kw_status open_with(const char *host, const char *parameter, const char *value) {
    snprintf(url, sizeof url, "mysql://guard@%s:%d/shop?%s=%s", host, test_proxy_port(proxy),
             parameter, value);
    kw_source_close(source);
    return kw_mysql_source_open(&source, &options, &error);
}

static void tls_is_verified_and_keeps_deadlines(void **state) {
    (void)state;
    const test_certificates *files = test_tls_certificates();
    sql("CREATE USER guard REQUIRE SSL; GRANT SELECT ON shop.* TO guard");
    assert_fails(open_with("127.0.0.1", "ssl-mode", "disabled"), KW_ERR_IO, "Access denied");
    assert_fails(open_with("127.0.0.1", "ssl-ca", files->other_ca), KW_ERR_IO, "certificate");
    assert_fails(open_with("localhost", "ssl-ca", files->ca), KW_ERR_IO, "certificate");
    assert_ok(open_with("127.0.0.1", "ssl-ca", files->ca), &error);
    test_proxy_hold_replies(proxy, true);
    assert_int_equal(load_within("1", KW_MILLISECONDS(50)), KW_ERR_TIMEOUT);
    test_proxy_hold_replies(proxy, false);
    /* Writing to these, and closing them, must raise no signal. */
    signal(SIGPIPE, SIG_DFL);
    for (int i = 0; i < 3; i++) {
        assert_loads(source, "1", "one");
        test_proxy_cut_connections(proxy);
        usleep(20000);
    }
}

static void *resume_soon(void *paused) {
    sleep(1);
    kill(((test_server *)paused)->pid, SIGCONT);
    return NULL;
}

static void a_query_may_outgrow_the_sockets_buffers(void **state) {
    (void)state;
    static char key[3500];
    static kw_bytes keys[1000];
    for (size_t i = 0; i < 1000; i++) {
        keys[i] = (kw_bytes){key, sizeof key};
    }
    snprintf(url, sizeof url, "%s?ssl-mode=required", server->url);
    options.publish_changes = true;
    install();
    open_feed();
    assert_ok(
        feed->publish(feed->context, keys, 1, KW_CHANGE_WRITE, kw_now() + KW_SECONDS(30), &error),
        &error);
    test_server_pause(server);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, resume_soon, server), 0);
    const kw_status status = feed->publish(feed->context, keys, 1000, KW_CHANGE_WRITE,
                                           kw_now() + KW_SECONDS(20), &error);
    pthread_join(thread, NULL);
    assert_ok(status, &error);
    assert_caught_up(&reader, feed);
    assert_int_equal(reader.keys.count, 1001);
}

static void a_unix_socket_will_do(void **state) {
    (void)state;
    snprintf(url, sizeof url, "mysql://root@localhost/shop?socket=%s", sql("SELECT @@socket"));
    open_source();
    assert_loads(source, "1", "one");
}

static void a_replica_is_refused(void **state) {
    (void)state;
    install();
    open_source();
    open_feed();
    sql("SET GLOBAL read_only = 1");
    const kw_status loaded = load_within("3", KW_SECONDS(30));
    const kw_status polled = record_poll(&reader, feed);
    sql("SET GLOBAL read_only = 0");
    assert_fails(loaded, KW_ERR_UNSUPPORTED, "read-only");
    assert_int_equal(polled, KW_ERR_UNSUPPORTED);
    assert_eventually(load_within("3", KW_SECONDS(30)) == KW_ABSENT);

    sql(is_mariadb ? "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d"
                   : "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d",
        test_proxy_port(proxy));
    kw_source *refused = NULL;
    const kw_status opened = kw_mysql_source_open(&refused, &options, &error);
    sql("RESET REPLICA ALL");
    assert_fails(opened, KW_ERR_UNSUPPORTED, "is a replica");
}

static void a_child_makes_its_own_connections(void **state) {
    (void)state;
    options.share_connections = true;
    install();
    open_source();
    open_feed();
    const uint64_t connections = test_proxy_connections(proxy);
    const pid_t child = test_fork();
    if (child == 0) {
        const bool works = !TEST_CHILD_MAY_CONNECT || (load_within("1", KW_SECONDS(30)) == KW_OK &&
                                                       record_poll(&reader, feed) == KW_OK);
        tear_down(NULL);
        test_exit_child(works ? 0 : 1);
    }
    assert_int_equal(test_await_child(child), 0);
    const uint64_t with_childs = test_proxy_connections(proxy);
    assert_true(with_childs >= connections + (TEST_CHILD_MAY_CONNECT ? 2 : 0));
    assert_loads(source, "2", "two");
    assert_delivers(NULL);
    assert_int_equal(test_proxy_connections(proxy), with_childs);
}

#define PROXY_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_proxy, tear_down_proxy)

int main(int argc, char **argv) {
    const test_certificates *files = test_tls_certificates();
    char flags[2][320];
    snprintf(flags[0], sizeof flags[0], "--ssl-cert=%s", files->certificate);
    snprintf(flags[1], sizeof flags[1], "--ssl-key=%s", files->key);
    start_server(argc, argv, (const char *[]){flags[0], flags[1], NULL});
    const struct CMUnitTest tests[] = {
        PROXY_TEST(loads_resume_though_connecting_outlasts_their_deadline),
        PROXY_TEST(no_cut_in_a_reply_hides_a_row_or_a_change),
        PROXY_TEST(a_load_and_an_idle_poll_take_one_round_trip),
        PROXY_TEST(a_late_reply_is_dropped_and_its_connection_kept),
        PROXY_TEST(the_server_gives_up_when_the_caller_does),
        PROXY_TEST(a_silent_host_is_passed_over),
        PROXY_TEST(a_half_open_scan_is_noticed_and_a_slow_one_is_not_cut_short),
        PROXY_TEST(tls_is_verified_and_keeps_deadlines),
        PROXY_TEST(a_query_may_outgrow_the_sockets_buffers),
        PROXY_TEST(a_unix_socket_will_do),
        PROXY_TEST(a_replica_is_refused),
        PROXY_TEST(a_child_makes_its_own_connections),
    };
    return stop_server(cmocka_run_group_tests(tests, NULL, NULL));
}
