#include "database.h"

#include "support/testing.h"

#include <keyweir/postgres.h>
#include <keyweir/sqlite.h>

#include <stdio.h>
#include <stdlib.h>

#define CREATE_TABLE "CREATE TABLE items (id INTEGER PRIMARY KEY, version INTEGER)"

static void open_sqlite(database *base) {
    char path[300];
    snprintf(path, sizeof path, "%s/items.db", test_directory());
    base->session = test_sql_open(path);
    test_sql_run(base->session, CREATE_TABLE);

    kw_sqlite_options options = {.size = sizeof options,
                                 .path = path,
                                 .table = "items",
                                 .key_column = "id",
                                 .value_expression = "version",
                                 .keep_installed = true};
    kw_error error;
    assert_ok(kw_sqlite_source_open(&base->source, &options, &error), &error);
    assert_ok(kw_sqlite_feed_open(&base->feed, &options, &error), &error);
}

static void open_postgres(database *base) {
    base->session = test_sql_open(base->postgres->url);
    test_sql_run(base->session, "DROP TABLE IF EXISTS items; " CREATE_TABLE);

    kw_postgres_options options = {.size = sizeof options,
                                   .url = base->postgres->url,
                                   .table = "items",
                                   .key_column = "id",
                                   .value_expression = "version",
                                   .keep_installed = true};
    kw_error error;
    assert_ok(kw_postgres_source_open(&base->source, &options, &error), &error);
    assert_ok(kw_postgres_feed_open(&base->feed, &options, &error), &error);
}

database database_open(test_server *postgres) {
    database base = {.postgres = postgres};
    (postgres != NULL ? open_postgres : open_sqlite)(&base);
    return base;
}

void database_close(database *base) {
    kw_feed_close(base->feed);
    kw_source_close(base->source);
    test_sql_close(base->session);
}

long database_run(database *base, const char *format, ...) {
    char sql[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sql, sizeof sql, format, arguments);
    va_end(arguments);
    if (!test_sql_try(base->session, ";")) {
        test_sql_reconnect(base->session);
    }
    return strtol(test_sql_run(base->session, "%s", sql), NULL, 10);
}
