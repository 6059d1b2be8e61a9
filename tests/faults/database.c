#include "database.h"

#include "support/testing.h"

#include <keyweir/postgres.h>
#include <keyweir/sqlite.h>

#include <libpq-fe.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#define CREATE_TABLE "CREATE TABLE items (id INTEGER PRIMARY KEY, version INTEGER)"

static void open_sqlite(database *base) {
    char path[300];
    snprintf(path, sizeof path, "%s/items.db", test_directory());
    sqlite3 *connection = NULL;
    assert_int_equal(sqlite3_open(path, &connection), SQLITE_OK);
    sqlite3_busy_timeout(connection, 30000);
    base->connection = connection;
    database_run(base, "PRAGMA synchronous = OFF; " CREATE_TABLE);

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
    base->connection = PQconnectdb(base->postgres->url);
    database_run(base,
                 "SET client_min_messages = error; DROP TABLE IF EXISTS items; " CREATE_TABLE);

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
    if (base->postgres != NULL) {
        PQfinish(base->connection);
    } else {
        sqlite3_close(base->connection);
    }
}

static long run_on_postgres(PGconn *connection, const char *sql) {
    PQclear(PQexec(connection, ""));
    if (PQstatus(connection) != CONNECTION_OK) {
        PQreset(connection);
    }
    PGresult *result = PQexec(connection, sql);
    long number = PQntuples(result) > 0 ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    assert_string_equal(PQerrorMessage(connection), "");
    return number;
}

long database_run(database *base, const char *format, ...) {
    char sql[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sql, sizeof sql, format, arguments);
    va_end(arguments);
    if (base->postgres != NULL) {
        return run_on_postgres(base->connection, sql);
    }
    if (sqlite3_exec(base->connection, sql, NULL, NULL, NULL) != SQLITE_OK) {
        fail_msg("%s: %s", sql, sqlite3_errmsg(base->connection));
    }
    return 0;
}
