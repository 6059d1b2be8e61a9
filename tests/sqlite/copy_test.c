/* This program has SQLite linked into it. With HIDDEN_COPY, the adapter uses another copy. */
#include "support/testing.h"

#include <keyweir/sqlite.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void run(sqlite3 *db, const char *sql) {
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

static int rows_that_another_process_sees(const char *path) {
    char text[200];
    (void)snprintf(text, sizeof text, "sqlite3 %s 'SELECT count(*) FROM items'", path);
    FILE *output = popen(text, "r");
    assert_non_null(output);
    assert_non_null(fgets(text, sizeof text, output));
    assert_int_equal(pclose(output), 0);
    return (int)strtol(text, NULL, 10);
}

static void closing_the_adapter_loses_none_of_the_applications_rows(void **state) {
    (void)state;
    char directory[] = "/tmp/keyweir-sqlite-XXXXXX";
    char path[64];
    assert_non_null(mkdtemp(directory));
    (void)snprintf(path, sizeof path, "%s/test.db", directory);
    sqlite3 *db;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    run(db, "PRAGMA journal_mode = WAL; CREATE TABLE items(id INTEGER PRIMARY KEY);"
            "INSERT INTO items VALUES (1)");

    const kw_sqlite_options options = {
        .size = sizeof options, .path = path, .table = "items", .key_column = "id"};
    kw_source *source;
    kw_error error;
    assert_ok(kw_sqlite_source_open(&source, &options, &error), &error);
#ifdef HIDDEN_COPY
    assert_non_null(source->warning);
    assert_contains(source->warning, "Another copy of SQLite");
#else
    assert_null(source->warning);
#endif
    assert_ok(kw_sqlite_feed_install(&options, &error), &error);
    kw_source_close(source);

    run(db, "INSERT INTO items VALUES (2)");
    assert_int_equal(rows_that_another_process_sees(path), 2);
    sqlite3_close(db);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(directory), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closing_the_adapter_loses_none_of_the_applications_rows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
