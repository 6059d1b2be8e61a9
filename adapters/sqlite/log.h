/* The entries of a change log. SQLite has one writer at a time, so their numbers follow the order
 * of commits, and pruning always leaves the newest, so they have no holes. */
#ifndef KW_SQLITE_LOG_H
#define KW_SQLITE_LOG_H

#include "connection.h"

/* Kinds 0 and 1 are kw_change's. These two begin a log. */
enum { KW_SQLITE_FIRST_INSTALL = 2, KW_SQLITE_HISTORY_LOST = 3 };

typedef struct kw_sqlite_entry {
    int64_t seq;
    int64_t tag;
    int64_t at; /* milliseconds since 1970 */
    int64_t kind;
    sqlite3_value *key; /* valid until the log is next used */
} kw_sqlite_entry;

typedef struct kw_sqlite_log {
    kw_sqlite_connection connection;
    char *from_sql;
    char *newest_sql;
    char *prune_sql;
    char *restart_sql;
    sqlite3_stmt *rows; /* where `next` goes on */
} kw_sqlite_log;

/* Clear the log afterwards, even if this fails. */
kw_status kw_sqlite_log_init(kw_sqlite_log *log, const kw_sqlite_table *table, kw_error *error);
void kw_sqlite_log_clear(kw_sqlite_log *log);

/* These need a snapshot, and return KW_ABSENT if there is no such entry. */

/* The first entry from `seq` on, and then the ones after it. */
kw_status kw_sqlite_log_seek(kw_sqlite_log *log, int64_t seq, kw_sqlite_entry *entry,
                             kw_error *error);
kw_status kw_sqlite_log_next(kw_sqlite_log *log, kw_sqlite_entry *entry, kw_error *error);
kw_status kw_sqlite_log_newest(kw_sqlite_log *log, kw_sqlite_entry *entry, kw_error *error);
/* The newest entry from before `time`, or the oldest if there is none. Its key is not valid. */
kw_status kw_sqlite_log_before(kw_sqlite_log *log, int64_t time, kw_sqlite_entry *entry,
                               kw_error *error);

/* These write, so the connection must not be reading. */

/* Drops up to `limit` of the entries before `seq`. KW_ABSENT if that was all of them. */
kw_status kw_sqlite_log_prune(kw_sqlite_log *log, int64_t seq, int limit, kw_error *error);
/* Gives a log that someone emptied a first entry again. */
kw_status kw_sqlite_log_restart(kw_sqlite_log *log, kw_error *error);

#endif
