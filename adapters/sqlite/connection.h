/* A connection that keeps deadlines, and follows its path when the file or the schema changes.
 * One thread uses it at a time. */
#ifndef KW_SQLITE_CONNECTION_H
#define KW_SQLITE_CONNECTION_H

#include "column.h"
#include "table.h"

#include <sqlite3.h>
#include <sys/stat.h>

/* How long the calls that take no deadline wait for a lock. */
#define KW_SQLITE_PATIENCE KW_SECONDS(10)

/* More than any owner of a connection has: an empty slot ends the list. */
enum { KW_SQLITE_MAX_STATEMENTS = 16 };

/* To begin with, set `table` and zero the rest. */
typedef struct kw_sqlite_connection {
    const kw_sqlite_table *table;
    const kw_sqlite_equality *expected; /* optional: what the column's equality must remain */
    kw_scan *scan;                      /* optional: can cancel a wait */
    kw_instant deadline;
    kw_instant lock_deadline; /* for waits on a lock; no later than `deadline` */

    sqlite3 *db; /* NULL while disconnected */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[KW_SQLITE_MAX_STATEMENTS];
    struct stat file;
    bool file_settled; /* any later write will give it other times */

    /* These describe the schema, and hold until the next disconnect. */
    kw_sqlite_column column;
    int64_t schema_version;
    uint64_t schema_hash;
    bool adopted; /* for the owner to set, once it has done its own set-up for this schema */
} kw_sqlite_connection;

void kw_sqlite_set_deadline(kw_sqlite_connection *connection, kw_instant deadline);

/* Opens the file, and looks at nothing in it. */
kw_status kw_sqlite_connect(kw_sqlite_connection *connection, kw_error *error);
/* Rolls back what is not committed. Does nothing if disconnected. */
void kw_sqlite_disconnect(kw_sqlite_connection *connection);

/* Takes a new snapshot of the file that is at the path now, connecting as needed. */
kw_status kw_sqlite_begin_read(kw_sqlite_connection *connection, kw_error *error);
/* Resets every statement, which lets go of the snapshot. Call it after a failed begin too.
 * Returns `status`, and disconnects if that is a failure of the database. */
kw_status kw_sqlite_end_read(kw_sqlite_connection *connection, kw_status status);

/* A statement that is ready to run. It is kept by the address of `sql`, which must stay valid
 * until the disconnect. */
kw_status kw_sqlite_prepare(kw_sqlite_connection *connection, const char *sql,
                            sqlite3_stmt **statement, kw_error *error);
/* KW_OK for a row, KW_ABSENT for the end, or a failure. */
kw_status kw_sqlite_step(kw_sqlite_connection *connection, sqlite3_stmt *statement,
                         kw_error *error);
/* Prepares, binds as many of `texts` as there are parameters, and steps. */
kw_status kw_sqlite_query(kw_sqlite_connection *connection, const char *sql,
                          const char *const *texts, sqlite3_stmt **statement, kw_error *error);
kw_status kw_sqlite_execute(kw_sqlite_connection *connection, const char *script, kw_error *error);

/* Turns the result of the last call on the connection into a failure. */
kw_status kw_sqlite_fail(const kw_sqlite_connection *connection, int code, kw_error *error);

/* Nanoseconds since 1970. */
int64_t kw_sqlite_wall_clock(void);

#endif
