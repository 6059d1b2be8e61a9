#include "log.h"

#include "install.h"

#define ENTRIES "SELECT seq, tag, at, kind, key FROM " KW_SQLITE_LOG

kw_status kw_sqlite_log_init(kw_sqlite_log *log, const kw_sqlite_table *table, kw_error *error) {
    const char *name = table->name;
    const char *key = table->key;
    *log = (kw_sqlite_log){
        .connection = {.table = table},
        .from_sql = sqlite3_mprintf(ENTRIES " WHERE seq >= ?1 ORDER BY seq", name, key),
        .newest_sql = sqlite3_mprintf(ENTRIES " ORDER BY seq DESC LIMIT 1", name, key),
        .prune_sql = sqlite3_mprintf("DELETE FROM " KW_SQLITE_LOG " WHERE seq < min(?1,"
                                     " (SELECT min(seq) + ?2 FROM " KW_SQLITE_LOG "),"
                                     " (SELECT max(seq) FROM " KW_SQLITE_LOG "))",
                                     name, key, name, key, name, key),
        .restart_sql = sqlite3_mprintf("INSERT INTO " KW_SQLITE_LOG "(tag, at, kind)"
                                       " SELECT random(), " KW_SQLITE_NOW ", %d"
                                       " WHERE NOT EXISTS (SELECT 1 FROM " KW_SQLITE_LOG ")",
                                       name, key, KW_SQLITE_HISTORY_LOST, name, key)};
    bool made = log->from_sql != NULL && log->newest_sql != NULL && log->prune_sql != NULL &&
                log->restart_sql != NULL;
    return made ? KW_OK : kw_sql_out_of_memory(error);
}

void kw_sqlite_log_clear(kw_sqlite_log *log) {
    kw_sqlite_disconnect(&log->connection);
    sqlite3_free(log->from_sql);
    sqlite3_free(log->newest_sql);
    sqlite3_free(log->prune_sql);
    sqlite3_free(log->restart_sql);
}

kw_status kw_sqlite_log_next(kw_sqlite_log *log, kw_sqlite_entry *entry, kw_error *error) {
    kw_status status = kw_sqlite_step(&log->connection, log->rows, error);
    if (status == KW_OK) {
        *entry = (kw_sqlite_entry){.seq = sqlite3_column_int64(log->rows, 0),
                                   .tag = sqlite3_column_int64(log->rows, 1),
                                   .at = sqlite3_column_int64(log->rows, 2),
                                   .kind = sqlite3_column_int64(log->rows, 3),
                                   .key = sqlite3_column_value(log->rows, 4)};
    }
    return status;
}

kw_status kw_sqlite_log_seek(kw_sqlite_log *log, int64_t seq, kw_sqlite_entry *entry,
                             kw_error *error) {
    kw_status status = kw_sqlite_prepare(&log->connection, log->from_sql, &log->rows, error);
    if (status != KW_OK) {
        return status;
    }
    sqlite3_bind_int64(log->rows, 1, seq);
    return kw_sqlite_log_next(log, entry, error);
}

kw_status kw_sqlite_log_newest(kw_sqlite_log *log, kw_sqlite_entry *entry, kw_error *error) {
    kw_status status = kw_sqlite_prepare(&log->connection, log->newest_sql, &log->rows, error);
    return status == KW_OK ? kw_sqlite_log_next(log, entry, error) : status;
}

/* Times rise with the numbers, so bisection saves every write an index. */
kw_status kw_sqlite_log_before(kw_sqlite_log *log, int64_t time, kw_sqlite_entry *entry,
                               kw_error *error) {
    kw_sqlite_entry probe = {0};
    kw_status status = kw_sqlite_log_newest(log, &probe, error);
    int64_t high = probe.seq;
    if (status == KW_OK) {
        status = kw_sqlite_log_seek(log, 0, entry, error);
    }
    while (status == KW_OK && entry->at < time && entry->seq < high) {
        int64_t middle = high - (high - entry->seq) / 2;
        status = kw_sqlite_log_seek(log, middle, &probe, error);
        if (probe.at < time) {
            *entry = probe;
        } else {
            high = middle - 1;
        }
    }
    return status;
}

kw_status kw_sqlite_log_prune(kw_sqlite_log *log, int64_t seq, int limit, kw_error *error) {
    kw_sqlite_connection *connection = &log->connection;
    sqlite3_stmt *statement;
    kw_status status = kw_sqlite_prepare(connection, log->prune_sql, &statement, error);
    if (status == KW_OK) {
        sqlite3_bind_int64(statement, 1, seq);
        sqlite3_bind_int(statement, 2, limit);
        status = kw_sqlite_step(connection, statement, error);
    }
    if (status == KW_ABSENT && sqlite3_changes(connection->db) == limit) {
        status = KW_OK;
    }
    return kw_sqlite_end_read(connection, status);
}

kw_status kw_sqlite_log_restart(kw_sqlite_log *log, kw_error *error) {
    return kw_sqlite_execute(&log->connection, log->restart_sql, error);
}
