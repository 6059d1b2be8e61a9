#include "database.h"

static void put(const char *key, kw_bytes value) {
    char *hex[2];
    const kw_bytes texts[2] = {text_bytes(key), value};
    for (size_t i = 0; i < 2; i++) {
        hex[i] = calloc(2 * texts[i].length + 1, 1);
        assert_non_null(hex[i]);
        for (size_t at = 0; at < texts[i].length; at++) {
            snprintf(hex[i] + 2 * at, 3, "%02x", ((const uint8_t *)texts[i].data)[at]);
        }
    }
    sql("INSERT INTO items VALUES (_utf8mb4 X'%s', X'%s') ON DUPLICATE KEY UPDATE value = "
        "VALUES(value)",
        hex[0], hex[1]);
    free(hex[0]);
    free(hex[1]);
}

static void write_key(const char *key) {
    put(key, text_bytes("some"));
}

static void remove_key(const char *key) {
    sql("DELETE FROM items WHERE id = '%s'", key);
}

static void lock(bool locked) {
    sql(locked ? "LOCK TABLES items WRITE" : "UNLOCK TABLES");
}

static void drop_table(void) {
    sql("DROP TABLE items");
}

static void new_table(bool integer_keys) {
    set_up(NULL);
    create_items(integer_keys ? "BIGINT" : "VARCHAR(400) COLLATE utf8mb4_bin");
}

static kw_source *new_source(bool integer_keys) {
    new_table(integer_keys);
    kw_source *opened = NULL;
    assert_ok(kw_mysql_source_open(&opened, &options, &error), &error);
    return opened;
}

static void new_log(void) {
    new_table(false);
    install();
}

static kw_feed *new_feed(void) {
    kw_feed *opened = NULL;
    assert_ok(kw_mysql_feed_open(&opened, &options, &error), &error);
    return opened;
}

static kw_feed *new_publishing_feed(void) {
    options.publish_changes = true;
    return new_feed();
}

static void lose_history(void) {
    sql("DELETE FROM " CHANGES "; DELETE FROM " BATCHES);
}

static void drop_trigger(void) {
    sql("DROP TRIGGER " FEED "_insert");
}

static void stall(bool stalled) {
    (stalled ? test_server_pause : test_server_resume)(server);
}

int main(int argc, char **argv) {
    start_server(argc, argv, NULL);
    const source_subject as_source = {.name = "MySQL source",
                                      .open = new_source,
                                      .put = put,
                                      .put_range = insert_range,
                                      .remove = remove_key,
                                      .lock = lock,
                                      .drop_table = drop_table};
    const feed_subject as_feed = {.name = "MySQL feed",
                                  .set_up = new_log,
                                  .open = new_feed,
                                  .write = write_key,
                                  .write_range = insert_range,
                                  .remove = remove_key,
                                  .lose_history = lose_history,
                                  .stop_recording = drop_trigger,
                                  .resume_recording = install,
                                  .stall = stall};
    const feed_subject as_publisher = {.name = "MySQL feed that publishes",
                                       .set_up = new_log,
                                       .open = new_publishing_feed,
                                       .lose_history = lose_history};
    return stop_server(source_conformance_run(&as_source) + feed_conformance_run(&as_feed) +
                       feed_conformance_run(&as_publisher));
}
