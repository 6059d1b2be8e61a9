/* A plain session on a database, as a program that has never heard of keyweir opens it. Link
 * test_sql. */
#ifndef TEST_SQL_H
#define TEST_SQL_H

#include <stdbool.h>

typedef struct test_sql test_sql;
typedef enum test_dialect { TEST_SQLITE, TEST_POSTGRES, TEST_MYSQL } test_dialect;

/* `location` is a postgresql:// URL, mysql://USER[:PASSWORD]@HOST:PORT/DATABASE, or the path of a
 * SQLite file, which is created. A failure ends the test program. */
test_sql *test_sql_open(const char *location);
void test_sql_close(test_sql *session); /* takes NULL */
/* Starts a new session at the same place, as after a restart of the server. */
void test_sql_reconnect(test_sql *session);

test_dialect test_sql_dialect(const test_sql *session);
/* The client library's own handle: a sqlite3, a PGconn or a MYSQL. */
void *test_sql_handle(const test_sql *session);

/* Runs any number of statements, waiting for locks, until one fails. */
bool test_sql_try(test_sql *session, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same, but a failure fails the test. Returns test_sql_value. */
const char *test_sql_run(test_sql *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These describe the last call, and last until the next. */
const char *test_sql_error(const test_sql *session);
/* Every row of every statement: fields joined by |, each row ended by a newline, NULL as nothing.
 */
const char *test_sql_rows(const test_sql *session);
/* The first field of the last statement that gave rows, or "". */
const char *test_sql_value(const test_sql *session);

#endif
