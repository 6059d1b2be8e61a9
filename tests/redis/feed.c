/* Every way in which a stream can lose an entry is a gap, and nothing else is. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static test_server *server;
static kw_feed *feed;
static recorded_poll reader;
static recorded_poll starter;

static int set_up(void **state) {
    (void)state;
    test_redis_cli(server, "FLUSHALL\nCONFIG RESETSTAT");
    feed = open_feed(server->url);
    reader = (recorded_poll){0};
    starter = (recorded_poll){.history = KW_MINUTES(5)};
    assert_caught_up(&reader, feed);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kw_feed_close(feed);
    recorded_poll_clear(&reader);
    recorded_poll_clear(&starter);
    return 0;
}

static void assert_one_gap(void) {
    assert_gap(&reader, feed);
    assert_follows(&reader, feed, "afterwards");
}

static void reopen_capped(uint32_t length) {
    kw_redis_options options = options_for(server->url);
    options.max_stream_length = length;
    kw_feed_close(feed);
    feed = open_feed_with(&options);
}

/* Counting from the newest, which is 1. */
static void delete_entry(int age) {
    test_redis_cli(server,
                   "EVAL \"local k = KEYS[1] return redis.call('XDEL', k, "
                   "redis.call('XREVRANGE', k, '+', '-')[%d][1])\" 1 " STREAM,
                   age);
}

static void the_stream_is_capped_and_only_a_reader_left_behind_has_a_gap(void **state) {
    (void)state;
    reopen_capped(3);
    for (int i = 0; i < 5; i++) {
        assert_follows(&reader, feed, "a");
    }
    assert_string_equal(test_redis_cli(server, "XLEN " STREAM), "3");
    for (int i = 0; i < 4; i++) {
        publish(feed, "b");
    }
    assert_one_gap();
}

static void a_flush_is_a_gap_even_if_nothing_was_ever_read(void **state) {
    (void)state;
    publish(feed, "lost");
    test_redis_cli(server, "FLUSHALL");
    assert_one_gap();
}

static void a_flush_is_a_gap_even_if_the_stream_has_grown_back(void **state) {
    (void)state;
    assert_follows(&reader, feed, "a");
    test_redis_cli(server, "FLUSHALL");
    kw_feed *newcomer = open_feed(server->url);
    publish(newcomer, "b");
    publish(newcomer, "c");
    kw_feed_close(newcomer);
    assert_one_gap();
}

static void eviction_is_a_gap_and_a_full_server_is_not_caught_up(void **state) {
    (void)state;
    publish(feed, "lost");
    test_redis_cli(server, "CONFIG SET maxmemory-policy allkeys-lru\nCONFIG SET maxmemory 1");
    assert_string_equal(test_redis_cli(server, "EXISTS " STREAM), "0");
    assert_int_equal(record_poll(&reader, feed), KW_ERR_IO);
    assert_contains(reader.error.message, "OOM");
    test_redis_cli(server, "CONFIG SET maxmemory 0\nCONFIG SET maxmemory-policy noeviction");

    kw_feed *newcomer = open_feed(server->url);
    assert_caught_up(&starter, newcomer);
    assert_in_range(starter.poll.history, 0, KW_MINUTES(1));
    kw_feed_close(newcomer);
    assert_one_gap();
}

static void restart_from_snapshot(void) {
    test_server_restart(server);
    char path[320];
    snprintf(path, sizeof path, "%s/dump.rdb", server->directory);
    assert_int_equal(unlink(path), 0);
}

static void a_restart_that_keeps_the_cursor_and_loses_what_followed_is_a_gap(void **state) {
    (void)state;
    assert_follows(&reader, feed, "a");
    test_redis_cli(server, "SAVE");
    publish(feed, "lost");
    restart_from_snapshot();
    assert_string_equal(test_redis_cli(server, "XLEN " STREAM), "2");
    assert_one_gap();
}

static void a_start_after_a_restart_vouches_only_for_the_time_since(void **state) {
    (void)state;
    publish(feed, "before");
    test_redis_cli(server, "SAVE");
    restart_from_snapshot();
    publish(feed, "since");
    assert_caught_up(&starter, feed);
    assert_in_range(starter.poll.history, 0, KW_MINUTES(1));
    assert_true(key_list_has(&starter.keys, "since"));
    assert_false(key_list_has(&starter.keys, "before"));
}

static void a_replica_is_never_caught_up_and_its_promotion_is_a_gap(void **state) {
    (void)state;
    test_redis_cli(server, "REPLICAOF 127.0.0.1 %d", test_free_port());
    kw_status status = record_poll(&reader, feed);
    test_redis_cli(server, "REPLICAOF NO ONE");
    assert_int_equal(status, KW_ERR_IO);
    assert_contains(reader.error.message, "this is a replica");
    assert_one_gap();
}

static void a_deleted_entry_is_a_gap_wherever_it_was(void **state) {
    (void)state;
    for (int age = 1; age <= 3; age++) {
        publish(feed, "a");
        publish(feed, "b");
        delete_entry(age);
        assert_one_gap();
    }
}

/* With the newest ID in the future, the IDs after a rollback are the very same. */
static void a_rollback_that_reuses_ids_is_a_gap(void **state) {
    (void)state;
    test_redis_cli(server, "XADD " STREAM " 9000000000000-1 some thing");
    assert_one_gap();
    test_redis_cli(server, "COPY " STREAM " backup");
    assert_follows(&reader, feed, "read");
    test_redis_cli(server, "RENAME backup " STREAM);
    publish(feed, "in its place");
    publish(feed, "next");
    assert_one_gap();
}

static void an_entry_that_cannot_be_read_is_a_gap(void **state) {
    (void)state;
    test_redis_cli(server, "XADD " STREAM " * key 7");
    publish(feed, "a");
    assert_one_gap();
}

static void a_key_of_another_type_is_a_broken_feed(void **state) {
    (void)state;
    test_redis_cli(server, "SET " STREAM " precious");
    assert_true(record_poll(&reader, feed) < 0);
    assert_int_equal(reader.poll.outcome, KW_POLL_BROKEN);
    assert_contains(reader.error.message, "holds a string");
    assert_true(try_publish(feed, "a", KW_SECONDS(30), NULL) < 0);
    assert_string_equal(test_redis_cli(server, "GET " STREAM "\nDEL " STREAM), "precious\n1");
    assert_one_gap();
}

static void a_lost_connection_is_no_gap(void **state) {
    (void)state;
    assert_follows(&reader, feed, "a");
    test_redis_cli(server, "CLIENT KILL TYPE normal\nSCRIPT FLUSH");
    assert_follows(&reader, feed, "b");
}

static void reopen_as(const char *rights) {
    test_redis_cli(server, "ACL SETUSER app reset on >pw ~* %s", rights);
    char url[64];
    snprintf(url, sizeof url, "redis://app:pw@127.0.0.1:%d", server->port);
    kw_feed_close(feed);
    feed = open_feed(url);
}

static void assert_broken_while(const char *fault, const char *remedy, const char *cause) {
    test_redis_cli(server, "%s", fault);
    const kw_status published = try_publish(feed, "unrecorded", KW_SECONDS(30), NULL);
    const kw_status polled = record_poll(&reader, feed);
    test_redis_cli(server, "%s", remedy);
    assert_int_equal(published, KW_ERR_IO);
    assert_int_equal(polled, KW_ERR_IO);
    assert_int_equal(reader.poll.outcome, KW_POLL_BROKEN);
    assert_contains(reader.error.message, cause);
    assert_follows(&reader, feed, "afterwards");
}

static void a_stream_that_takes_no_writes_is_a_broken_feed(void **state) {
    (void)state;
    const char *const rights[] = {"+@all", "+@all -set"};
    for (size_t i = 0; i < 2; i++) {
        reopen_as(rights[i]);
        assert_broken_while("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM");
        assert_broken_while("CONFIG SET min-replicas-to-write 1",
                            "CONFIG SET min-replicas-to-write 0", "NOREPLICAS");
        assert_broken_while("ACL SETUSER app -xadd", "ACL SETUSER app +xadd", "XADD");
    }
}

static void a_server_that_cannot_save_is_a_broken_feed(void **state) {
    (void)state;
    char path[320];
    snprintf(path, sizeof path, "%s/dump.rdb", server->directory);
    assert_int_equal(mkdir(path, 0700), 0);
    test_redis_cli(server, "BGSAVE");
    test_redis_await(server, "INFO persistence", "rdb_last_bgsave_status:err");
    assert_int_equal(rmdir(path), 0);
    assert_broken_while("CONFIG SET save '3600 1000000'", "CONFIG SET save ''", "MISCONF");
}

static void without_info_a_poll_names_the_remedy_and_a_publish_works(void **state) {
    (void)state;
    reopen_as("+@all -@dangerous");
    assert_int_equal(record_poll(&reader, feed), KW_ERR_IO);
    assert_contains(reader.error.message, "give this user +info");
    publish(feed, "a");
    test_redis_cli(server, "ACL SETUSER app +info");
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.keys, "a"));
}

static void a_refused_command_is_named(void **state) {
    (void)state;
    const char *const commands[] = {"TIME", "TYPE", "XINFO", "XRANGE"};
    publish(feed, "a");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        reopen_as("+@all");
        test_redis_cli(server, "ACL SETUSER app -%s", commands[i]);
        assert_int_equal(record_poll(&reader, feed), KW_ERR_IO);
        assert_contains(reader.error.message, commands[i]);
    }
}

static void an_idle_poll_is_one_command_and_writes_nothing(void **state) {
    (void)state;
    test_redis_cli(server, "CONFIG RESETSTAT");
    const long changes = test_redis_info(server, "rdb_changes_since_last_save");
    assert_caught_up(&reader, feed);
    const char *counts = test_redis_cli(server, "INFO commandstats");
    assert_contains(counts, "cmdstat_eval:calls=1,");
    assert_null(strstr(counts, "xadd"));
    assert_null(strstr(counts, "range"));
    assert_int_equal(test_redis_info(server, "total_error_replies"), 0);
    assert_int_equal(test_redis_info(server, "rdb_changes_since_last_save"), changes);
}

static void a_start_begins_where_its_history_does(void **state) {
    (void)state;
    publish(feed, "old");
    usleep(5000);
    kw_instant between = kw_now();
    usleep(5000);
    publish(feed, "new");
    /* The poll's own delay moves the beginning later, so try until one is quick enough. */
    do {
        recorded_poll_clear(&starter);
        starter = (recorded_poll){.history = kw_now() - between};
        assert_caught_up(&starter, feed);
        assert_int_equal(starter.poll.history, starter.history);
        assert_false(key_list_has(&starter.keys, "old"));
    } while (!key_list_has(&starter.keys, "new") && starter.history < KW_SECONDS(30));
    assert_true(key_list_has(&starter.keys, "new"));
}

static void a_start_on_a_trimmed_stream_replays_what_is_left(void **state) {
    (void)state;
    reopen_capped(3);
    const char *keys[] = {"a", "b", "c", "d"};
    for (size_t i = 0; i < 4; i++) {
        publish(feed, keys[i]);
    }
    assert_caught_up(&starter, feed);
    assert_in_range(starter.poll.history, 0, KW_MINUTES(1));
    assert_true(key_list_has(&starter.keys, "c") && key_list_has(&starter.keys, "d"));
}

static void keys_of_any_size_and_number_arrive(void **state) {
    (void)state;
    enum { COUNT = 6000 };
    static char text[3000];
    static kw_bytes keys[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        keys[i] = (kw_bytes){text, i % 100 == 0 ? i / 2 : i % 90};
    }
    kw_error error;
    assert_ok(feed->publish(feed->context, keys, COUNT, KW_CHANGE_DELETE, KW_FOREVER, &error),
              &error);
    assert_ok(feed->publish(feed->context, NULL, 0, KW_CHANGE_WRITE, KW_FOREVER, &error), &error);
    assert_caught_up(&reader, feed);
    assert_int_equal(reader.deleted.count, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(reader.keys.keys[i].length, keys[i].length);
    }
}

/* Streams and cursors outlive releases, so these files never change. */
static const char *read_sample(const char *name) {
    static char text[4096];
    snprintf(text, sizeof text, SAMPLES "/%s", name);
    FILE *file = fopen(text, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static void the_stored_stream_is_read_from_the_stored_cursor(void **state) {
    (void)state;
    char incarnation[17]; /* no stored file can know this server's */
    snprintf(incarnation, sizeof incarnation, "%.16s", reader.cursor + reader.cursor_length - 16);
    char commands[4096];
    snprintf(commands, sizeof commands, "%s", read_sample("stream-v1.txt"));
    reader.cursor_length = strcspn(read_sample("cursor-v1.txt"), "\n");
    memcpy(reader.cursor, read_sample("cursor-v1.txt"), reader.cursor_length);
    memcpy(reader.cursor + reader.cursor_length - 16, incarnation, 16);
    for (char *stored = commands; (stored = strstr(stored, "5b1d0c7e9a3f4862")) != NULL;) {
        memcpy(stored, incarnation, 16);
    }
    test_redis_cli(server, "DEL " STREAM "\n%s", commands);

    assert_caught_up(&reader, feed);
    assert_int_equal(reader.keys.count, 4);
    assert_true(key_list_has(&reader.keys, "42") && key_list_has(&reader.keys, "a b:c"));
    assert_true(key_list_has(&reader.keys, ""));
    assert_int_equal(reader.deleted.count, 1);
    assert_true(key_list_has_bytes(&reader.deleted, (kw_bytes){"\0\r\n", 3}));
    assert_follows(&reader, feed, "written today");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    server = test_redis_start(NULL);
    const struct CMUnitTest tests[] = {
        TEST(the_stream_is_capped_and_only_a_reader_left_behind_has_a_gap),
        TEST(a_flush_is_a_gap_even_if_nothing_was_ever_read),
        TEST(a_flush_is_a_gap_even_if_the_stream_has_grown_back),
        TEST(eviction_is_a_gap_and_a_full_server_is_not_caught_up),
        TEST(a_restart_that_keeps_the_cursor_and_loses_what_followed_is_a_gap),
        TEST(a_start_after_a_restart_vouches_only_for_the_time_since),
        TEST(a_replica_is_never_caught_up_and_its_promotion_is_a_gap),
        TEST(a_deleted_entry_is_a_gap_wherever_it_was),
        TEST(a_rollback_that_reuses_ids_is_a_gap),
        TEST(an_entry_that_cannot_be_read_is_a_gap),
        TEST(a_key_of_another_type_is_a_broken_feed),
        TEST(a_lost_connection_is_no_gap),
        TEST(a_stream_that_takes_no_writes_is_a_broken_feed),
        TEST(a_server_that_cannot_save_is_a_broken_feed),
        TEST(without_info_a_poll_names_the_remedy_and_a_publish_works),
        TEST(a_refused_command_is_named),
        TEST(an_idle_poll_is_one_command_and_writes_nothing),
        TEST(a_start_begins_where_its_history_does),
        TEST(a_start_on_a_trimmed_stream_replays_what_is_left),
        TEST(keys_of_any_size_and_number_arrive),
        TEST(the_stored_stream_is_read_from_the_stored_cursor),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(server);
    return failures;
}
