#include "connection.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum { STEPS_BETWEEN_CHECKS = 4000 };

static const char version_sql[] = "PRAGMA schema_version";
static const char schema_sql[] = "SELECT rootpage || ' ' || ifnull(sql, '') FROM sqlite_schema"
                                 " WHERE tbl_name = ?1 COLLATE NOCASE OR name GLOB 'keyweir:*'";

static int64_t nanoseconds(struct timespec time) {
    return KW_SECONDS(time.tv_sec) + time.tv_nsec;
}

int64_t kw_sqlite_wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now);
}

void kw_sqlite_set_deadline(kw_sqlite_connection *connection, kw_instant deadline) {
    connection->deadline = connection->lock_deadline = deadline;
}

static bool is_cancelled(const kw_sqlite_connection *connection) {
    return connection->scan != NULL && connection->scan->cancelled(connection->scan);
}

static int must_stop(void *context) {
    const kw_sqlite_connection *connection = context;
    return is_cancelled(connection) || kw_now() >= connection->deadline;
}

/* SQLite has no queue for its locks. Short naps catch the moments between a busy writer's turns. */
static int wait_for_lock(void *context, int attempts) {
    const kw_sqlite_connection *connection = context;
    kw_duration left = connection->lock_deadline - kw_now();
    if (left <= 0 || is_cancelled(connection)) {
        return false;
    }
    kw_duration nap = KW_MILLISECONDS(2) >> (attempts < 5 ? 5 - attempts : 0);
    nanosleep(&(struct timespec){.tv_nsec = nap < left ? nap : left}, NULL);
    return true;
}

kw_status kw_sqlite_fail(const kw_sqlite_connection *connection, int code, kw_error *error) {
    kw_status status = KW_ERR_IO;
    const char *cause = sqlite3_errmsg(connection->db);
    if (code == SQLITE_NOMEM) {
        status = KW_ERR_MEMORY;
    } else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        status = KW_ERR_CORRUPT;
    } else if ((code == SQLITE_BUSY || code == SQLITE_INTERRUPT) && is_cancelled(connection)) {
        status = KW_ERR_CANCELLED;
        cause = "the scan was cancelled";
    } else if (code == SQLITE_BUSY || code == SQLITE_INTERRUPT) {
        status = KW_ERR_TIMEOUT;
        cause = code == SQLITE_BUSY ? "the database was still locked at the deadline"
                                    : "the query was still running at the deadline";
    }
    kw_fail(error, status, "SQLite %s: %s", connection->table->path, cause);
    return status;
}

kw_status kw_sqlite_prepare(kw_sqlite_connection *connection, const char *sql,
                            sqlite3_stmt **statement, kw_error *error) {
    size_t slot = 0;
    while (connection->prepared[slot].sql != NULL && connection->prepared[slot].sql != sql) {
        slot++;
    }
    *statement = connection->prepared[slot].statement;
    if (*statement != NULL) {
        sqlite3_reset(*statement);
        return KW_OK;
    }
    int code =
        sqlite3_prepare_v3(connection->db, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    if (code != SQLITE_OK) {
        return kw_sqlite_fail(connection, code, error);
    }
    connection->prepared[slot].sql = sql;
    connection->prepared[slot].statement = *statement;
    return KW_OK;
}

kw_status kw_sqlite_step(kw_sqlite_connection *connection, sqlite3_stmt *statement,
                         kw_error *error) {
    int code = sqlite3_step(statement);
    if (code == SQLITE_ROW) {
        return KW_OK;
    }
    return code == SQLITE_DONE ? KW_ABSENT : kw_sqlite_fail(connection, code, error);
}

kw_status kw_sqlite_query(kw_sqlite_connection *connection, const char *sql,
                          const char *const *texts, sqlite3_stmt **statement, kw_error *error) {
    kw_status status = kw_sqlite_prepare(connection, sql, statement, error);
    if (status != KW_OK) {
        return status;
    }
    for (int i = 0; texts != NULL && i < sqlite3_bind_parameter_count(*statement); i++) {
        int code = sqlite3_bind_text(*statement, i + 1, texts[i], -1, SQLITE_TRANSIENT);
        if (code != SQLITE_OK) {
            return kw_sqlite_fail(connection, code, error);
        }
    }
    return kw_sqlite_step(connection, *statement, error);
}

kw_status kw_sqlite_execute(kw_sqlite_connection *connection, const char *script, kw_error *error) {
    int code = sqlite3_exec(connection->db, script, NULL, NULL, NULL);
    return code == SQLITE_OK ? KW_OK : kw_sqlite_fail(connection, code, error);
}

/* By stat alone: closing a descriptor of the file would drop every lock of this process on it. */
static kw_status look_at_file(const kw_sqlite_table *table, struct stat *file, kw_error *error) {
    kw_status status = KW_OK;
    if (table->path == NULL) {
        status = KW_ERR_INVALID;
        kw_fail(error, status, "kw_sqlite_options: path is required");
    } else if (stat(table->path, file) != 0) {
        status = KW_ERR_IO;
        kw_fail(error, status, "SQLite %s: %s", table->path, strerror(errno));
    }
    return status;
}

kw_status kw_sqlite_connect(kw_sqlite_connection *connection, kw_error *error) {
    /* Looking first errs on the safe side: a file that is replaced in between seems outdated. */
    kw_status status = look_at_file(connection->table, &connection->file, error);
    if (status != KW_OK) {
        return status;
    }
    /* Even a reader needs write access, where it can have it, to recover from a writer's crash.
     * With no mutex, a column's sqlite3_value may be read like any other. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE;
    int code = sqlite3_open_v2(connection->table->path, &connection->db, flags, NULL);
    if (code != SQLITE_OK) {
        status = kw_sqlite_fail(connection, code, error);
        kw_sqlite_disconnect(connection);
        return status;
    }
    sqlite3_busy_handler(connection->db, wait_for_lock, connection);
    sqlite3_progress_handler(connection->db, STEPS_BETWEEN_CHECKS, must_stop, connection);
    /* Otherwise a misspelt "column" is taken for a string. */
    sqlite3_db_config(connection->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    /* Otherwise a partial index makes every new binding prepare the statement again. */
    sqlite3_db_config(connection->db, SQLITE_DBCONFIG_ENABLE_QPSG, 1, NULL);
    return KW_OK;
}

void kw_sqlite_disconnect(kw_sqlite_connection *connection) {
    for (size_t slot = 0; connection->prepared[slot].sql != NULL; slot++) {
        sqlite3_finalize(connection->prepared[slot].statement);
    }
    memset(connection->prepared, 0, sizeof connection->prepared);
    sqlite3_close(connection->db);
    connection->db = NULL;
    connection->file_settled = false;
    connection->adopted = false;
}

/* The snapshot lasts for as long as this statement is not reset. */
static kw_status take_snapshot(kw_sqlite_connection *connection, int64_t *schema_version,
                               kw_error *error) {
    sqlite3_stmt *row;
    kw_status status = kw_sqlite_query(connection, version_sql, NULL, &row, error);
    *schema_version = status == KW_OK ? sqlite3_column_int64(row, 0) : 0;
    return status;
}

/* FNV-1a over the definitions and root pages of the table, its indexes and triggers, and logs. */
static kw_status hash_schema(kw_sqlite_connection *connection, uint64_t *hash, kw_error *error) {
    *hash = UINT64_C(0xcbf29ce484222325);
    sqlite3_stmt *rows;
    const char *name = connection->table->name;
    kw_status status = kw_sqlite_query(connection, schema_sql, &name, &rows, error);
    for (; status == KW_OK; status = kw_sqlite_step(connection, rows, error)) {
        const unsigned char *text = sqlite3_column_text(rows, 0);
        if (text == NULL) {
            return kw_sql_out_of_memory(error);
        }
        for (; *text != '\0'; text++) {
            *hash = (*hash ^ *text) * UINT64_C(0x100000001b3);
        }
    }
    return status == KW_ABSENT ? KW_OK : status;
}

/* File times move in ticks, of up to 2 s where they have no fraction. A second write within the
 * tick of the first would not show. */
static bool has_settled(const struct stat *file, int64_t looked_at) {
    kw_duration tick = file->st_ctim.tv_nsec == 0 ? KW_SECONDS(2) : KW_MILLISECONDS(20);
    return looked_at - nanoseconds(file->st_ctim) > tick;
}

/* KW_CONFLICT if the connection is to another file or schema than the path has now. */
static kw_status resume(kw_sqlite_connection *connection, kw_error *error) {
    int64_t now = kw_sqlite_wall_clock();
    struct stat file;
    kw_status status = look_at_file(connection->table, &file, error);
    if (status != KW_OK) {
        return status;
    }
    if (file.st_ino != connection->file.st_ino || file.st_dev != connection->file.st_dev) {
        return KW_CONFLICT;
    }
    /* SQLite trusts its cached pages and schema while two counters stay the same, and a file that
     * was copied over this one may have the same counters. */
    bool written = !connection->file_settled ||
                   nanoseconds(file.st_ctim) != nanoseconds(connection->file.st_ctim);
    if (written) {
        sqlite3_db_release_memory(connection->db);
    }
    int64_t version;
    uint64_t hash = connection->schema_hash;
    status = take_snapshot(connection, &version, error);
    if (status == KW_OK && written && version == connection->schema_version) {
        status = hash_schema(connection, &hash, error);
    }
    if (status != KW_OK) {
        return status;
    }
    connection->file = file;
    connection->file_settled = has_settled(&file, now);
    bool same = version == connection->schema_version && hash == connection->schema_hash;
    return same ? KW_OK : KW_CONFLICT;
}

static kw_status start_afresh(kw_sqlite_connection *connection, kw_error *error) {
    kw_sqlite_disconnect(connection);
    kw_status status = kw_sqlite_connect(connection, error);
    if (status == KW_OK) {
        status = take_snapshot(connection, &connection->schema_version, error);
    }
    if (status == KW_OK) {
        status = hash_schema(connection, &connection->schema_hash, error);
    }
    if (status == KW_OK) {
        status = kw_sqlite_inspect_column(connection, error);
    }
    if (status != KW_OK) {
        kw_sqlite_disconnect(connection);
    }
    return status;
}

kw_status kw_sqlite_begin_read(kw_sqlite_connection *connection, kw_error *error) {
    kw_status status = connection->db != NULL ? resume(connection, error) : KW_CONFLICT;
    return status == KW_CONFLICT ? start_afresh(connection, error) : status;
}

kw_status kw_sqlite_end_read(kw_sqlite_connection *connection, kw_status status) {
    if (status < 0 && status != KW_ERR_TIMEOUT) {
        kw_sqlite_disconnect(connection);
    }
    for (size_t slot = 0; connection->prepared[slot].sql != NULL; slot++) {
        sqlite3_reset(connection->prepared[slot].statement);
    }
    return status;
}
