/* A plain connection to either database, as a program that has never heard of keyweir opens it. */
#ifndef HISTORY_SQL_H
#define HISTORY_SQL_H

#include "backends.h"

/* What PostgreSQL lists as the application_name of these connections. */
#define SQL_APPLICATION "outsider"

/* A format that takes the key and the value. */
#define UPSERT                                                                                     \
    "INSERT INTO " TABLE " VALUES ('%s', '%s') ON CONFLICT (id) DO UPDATE SET body = "             \
    "excluded.body"

typedef struct sql sql;

sql *sql_open(const backends *backends);
void sql_close(sql *sql);

/* Runs the statements, waiting for locks. If it returns false, sql_error says why. */
bool sql_try(sql *sql, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool sql_begin(sql *sql);
const char *sql_error(const sql *sql);

/* Deletes the whole change log, or in SQLite all but its newest entry. */
bool sql_prune_log(sql *sql);
/* Drops one of the triggers that fill the change log. */
bool sql_drop_a_trigger(sql *sql);

#endif
