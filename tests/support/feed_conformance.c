#include "support/feed_conformance.h"

#include "support/testing.h"

#include <stdio.h>

enum { BACKLOG = 25000, BATCH = 1000 };

static const feed_subject *subject;
static kw_feed *feed, *other_feed;
static recorded_poll reader, other_reader;

/* Each test begins with `reader` caught up on an empty log, and `other_reader` not started. */
static int set_up(void **state) {
    (void)state;
    subject->set_up();
    feed = subject->open();
    other_feed = subject->open();
    reader = other_reader = (recorded_poll){0};
    assert_caught_up(&reader, feed);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kw_feed_close(feed);
    kw_feed_close(other_feed);
    recorded_poll_clear(&reader);
    recorded_poll_clear(&other_reader);
    if (subject->clean_up != NULL) {
        subject->clean_up();
    }
    return 0;
}

static void publish(const kw_bytes *keys, size_t count, kw_change change) {
    kw_error error;
    kw_instant deadline = kw_now() + KW_SECONDS(30);
    assert_ok(other_feed->publish(other_feed->context, keys, count, change, deadline, &error),
              &error);
}

static void change_key(const char *key, kw_change change) {
    if (subject->write == NULL) {
        publish((kw_bytes[]){text_bytes(key)}, 1, change);
    } else if (change == KW_CHANGE_DELETE) {
        subject->remove(key);
    } else {
        subject->write(key);
    }
}

static void write_key(const char *key) {
    change_key(key, KW_CHANGE_WRITE);
}

static void write_backlog(void) {
    if (subject->write_range != NULL) {
        subject->write_range(1, BACKLOG);
        return;
    }
    char texts[BATCH][12];
    kw_bytes keys[BATCH];
    for (int first = 1; first <= BACKLOG; first += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            snprintf(texts[i], sizeof texts[i], "%d", first + i);
            keys[i] = text_bytes(texts[i]);
        }
        publish(keys, BATCH, KW_CHANGE_WRITE);
    }
}

static void assert_follows(const char *key) {
    write_key(key);
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.keys, key));
}

static void a_quiet_feed_is_caught_up(void **state) {
    (void)state;
    assert_follows("a");
    for (int i = 0; i < 3; i++) {
        assert_caught_up(&reader, feed);
        assert_int_equal(reader.keys.count, 0);
    }
}

static void inserts_updates_and_deletes_show(void **state) {
    (void)state;
    assert_follows("a");
    assert_follows("a");
    assert_int_equal(reader.deleted.count, 0);
    change_key("a", KW_CHANGE_DELETE);
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.deleted, "a"));
}

static void keys_arrive_as_they_were_written(void **state) {
    (void)state;
    const char *keys[] = {"", "a b", "a\r\nb", "Zürich", "' OR ''='", "\"{,}\\", "007", "NULL"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        assert_follows(keys[i]);
    }
}

static void a_backlog_comes_in_parts(void **state) {
    (void)state;
    write_backlog();
    assert_ok(record_poll(&reader, feed), &reader.error);
    assert_int_equal(reader.poll.outcome, KW_POLL_MORE);
    assert_true(reader.keys.count < BACKLOG);
    while (reader.poll.outcome == KW_POLL_MORE) {
        assert_ok(record_poll(&reader, feed), &reader.error);
    }
    assert_int_equal(reader.poll.outcome, KW_POLL_CAUGHT_UP);
    assert_true(key_list_has_range(&reader.keys, 1, BACKLOG));
}

static void every_feed_gets_every_change(void **state) {
    (void)state;
    assert_caught_up(&other_reader, other_feed);
    assert_follows("a");
    assert_caught_up(&other_reader, other_feed);
    assert_true(key_list_has(&other_reader.keys, "a"));
}

static void a_failed_poll_loses_nothing(void **state) {
    (void)state;
    write_key("a");
    reader.answer = KW_ERR_MEMORY;
    assert_int_equal(record_poll(&reader, feed), KW_ERR_MEMORY);
    reader.answer = KW_OK;
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.keys, "a"));
}

static void a_cursor_outlives_its_feed(void **state) {
    (void)state;
    assert_follows("before");
    kw_feed_close(feed);
    feed = NULL;
    write_key("meanwhile");
    feed = subject->open();
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.keys, "meanwhile"));
    assert_false(key_list_has(&reader.keys, "before"));
}

static void a_start_replays_history(void **state) {
    (void)state;
    write_key("a");
    write_key("b");
    other_reader.history = KW_MINUTES(5);
    assert_ok(record_poll(&other_reader, other_feed), &other_reader.error);
    assert_int_equal(other_reader.poll.history, KW_MINUTES(5));
    while (other_reader.poll.outcome == KW_POLL_MORE) {
        assert_ok(record_poll(&other_reader, other_feed), &other_reader.error);
    }
    assert_int_equal(other_reader.poll.outcome, KW_POLL_CAUGHT_UP);
    assert_true(key_list_has(&other_reader.keys, "a"));
    assert_true(key_list_has(&other_reader.keys, "b"));
}

static void a_start_owns_up_to_dropped_history(void **state) {
    (void)state;
    write_key("a");
    write_key("b");
    subject->lose_history();
    other_reader.history = KW_MINUTES(5);
    assert_ok(record_poll(&other_reader, other_feed), &other_reader.error);
    assert_in_range(other_reader.poll.history, 0, KW_MINUTES(1));
}

static void lost_history_is_one_gap(void **state) {
    (void)state;
    assert_follows("a");
    write_key("b");
    write_key("c");
    subject->lose_history();
    write_key("d");
    assert_gap(&reader, feed);
    assert_follows("e");
}

static void a_malformed_cursor_is_a_gap(void **state) {
    (void)state;
    const char *cursors[] = {"junk", "0", "-1", "1-1", "\xff\xff\xff\xff\xff\xff\xff\xff"};
    for (size_t i = 0; i < sizeof cursors / sizeof *cursors; i++) {
        reader.cursor_length = strlen(cursors[i]);
        memcpy(reader.cursor, cursors[i], reader.cursor_length);
        assert_gap(&reader, feed);
        assert_follows("a");
    }
}

static void a_cursor_of_another_life_is_a_gap(void **state) {
    assert_follows("a");
    recorded_poll_clear(&reader);
    recorded_poll earlier = reader;
    tear_down(state);
    set_up(state);
    assert_follows("b");
    assert_follows("c");
    recorded_poll_clear(&reader);
    reader = earlier;
    assert_gap(&reader, feed);
}

static void a_feed_that_records_nothing_is_broken(void **state) {
    (void)state;
    if (subject->stop_recording == NULL) {
        return;
    }
    assert_caught_up(&other_reader, other_feed);
    subject->stop_recording();
    write_key("unseen");
    for (int i = 0; i < 2; i++) {
        assert_true(record_poll(&reader, feed) < 0);
        assert_int_equal(reader.poll.outcome, KW_POLL_BROKEN);
    }
    subject->resume_recording();
    drain_feed(&reader, feed);
    assert_follows("seen");
    /* This one never polled while the feed was broken. */
    assert_gap(&other_reader, other_feed);
}

static void publishing_everything_is_a_gap(void **state) {
    (void)state;
    if (feed->publish == NULL) {
        return;
    }
    publish(NULL, 0, KW_CHANGE_EVERYTHING);
    assert_gap(&reader, feed);
    assert_follows("a");
}

static void a_stalled_poll_ends_by_its_deadline(void **state) {
    (void)state;
    if (subject->stall == NULL) {
        return;
    }
    write_key("a");
    subject->stall(true);
    reader.timeout = KW_MILLISECONDS(50);
    kw_status status = record_poll(&reader, feed);
    subject->stall(false);
    assert_int_equal(status, KW_ERR_TIMEOUT);
    reader.timeout = 0;
    assert_caught_up(&reader, feed);
    assert_true(key_list_has(&reader.keys, "a"));
}

#define FEED_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int feed_conformance_run(const feed_subject *tested) {
    subject = tested;
    const struct CMUnitTest tests[] = {
        FEED_TEST(a_quiet_feed_is_caught_up),
        FEED_TEST(inserts_updates_and_deletes_show),
        FEED_TEST(keys_arrive_as_they_were_written),
        FEED_TEST(a_backlog_comes_in_parts),
        FEED_TEST(every_feed_gets_every_change),
        FEED_TEST(a_failed_poll_loses_nothing),
        FEED_TEST(a_cursor_outlives_its_feed),
        FEED_TEST(a_start_replays_history),
        FEED_TEST(a_start_owns_up_to_dropped_history),
        FEED_TEST(lost_history_is_one_gap),
        FEED_TEST(a_malformed_cursor_is_a_gap),
        FEED_TEST(a_cursor_of_another_life_is_a_gap),
        FEED_TEST(a_feed_that_records_nothing_is_broken),
        FEED_TEST(publishing_everything_is_a_gap),
        FEED_TEST(a_stalled_poll_ends_by_its_deadline),
    };
    return cmocka_run_group_tests_name(subject->name, tests, NULL, NULL);
}
