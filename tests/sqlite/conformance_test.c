#include "fixture.h"

static kw_source *open_over(bool integer_keys) {
    fixture_set_up(NULL);
    create_items(integer_keys ? "INTEGER PRIMARY KEY" : "TEXT PRIMARY KEY");
    kw_source *opened;
    assert_ok(kw_sqlite_source_open(&opened, &options, &error), &error);
    return opened;
}

static void put(const char *key, kw_bytes value) {
    run_sql("INSERT INTO items VALUES (%Q, %.*Q) ON CONFLICT DO UPDATE SET value = excluded.value",
            key, (int)value.length, value.data);
}

static void write_key(const char *key) {
    put(key, text_bytes("value"));
}

static void remove_key(const char *key) {
    run_sql("DELETE FROM items WHERE id = %Q", key);
}

static void lock(bool locked) {
    run_sql(locked ? "BEGIN EXCLUSIVE" : "COMMIT");
}

static void drop_table(void) {
    run_sql("DROP TABLE items");
}

static void clean_up(void) {
    fixture_tear_down(NULL);
}

static void set_up_log(void) {
    fixture_set_up(NULL);
    create_items("TEXT PRIMARY KEY");
    install();
}

static void set_up_log_with_wal(void) {
    set_up_log();
    run_sql("PRAGMA journal_mode = WAL");
}

static kw_feed *open_another_feed(void) {
    kw_feed *opened;
    assert_ok(kw_sqlite_feed_open(&opened, &options, &error), &error);
    return opened;
}

static kw_feed *open_shared_feed(void) {
    options.share_connections = options.publish_changes = true;
    return open_another_feed();
}

static void lose_history(void) {
    run_sql("DELETE FROM " LOG);
}

static void drop_a_trigger(void) {
    run_sql("DROP TRIGGER \"keyweir:items:id:insert\"");
}

int main(void) {
    source_subject table = {.name = "SQLite source",
                            .open = open_over,
                            .put = put,
                            .put_range = insert_range,
                            .remove = remove_key,
                            .lock = lock,
                            .drop_table = drop_table,
                            .clean_up = clean_up};
    feed_subject log = {.name = "SQLite feed",
                        .set_up = set_up_log,
                        .open = open_another_feed,
                        .write = write_key,
                        .write_range = insert_range,
                        .remove = remove_key,
                        .lose_history = lose_history,
                        .stop_recording = drop_a_trigger,
                        .resume_recording = install,
                        .stall = lock,
                        .clean_up = clean_up};
    int failures = source_conformance_run(&table) + feed_conformance_run(&log);
    log.name = "SQLite feed, WAL";
    log.set_up = set_up_log_with_wal;
    log.stall = NULL; /* no writer holds up a reader */
    failures += feed_conformance_run(&log);
    log.name = "SQLite feed, shared and publishing";
    log.open = open_shared_feed;
    return failures + feed_conformance_run(&log);
}
