#include "install.h"

#include <stdlib.h>
#include <string.h>

typedef enum log_part { LOG_TABLE, ON_INSERT, ON_UPDATE, ON_DELETE, PARTS } log_part;

static const char *const suffixes[PARTS] = {"", ":insert", ":update", ":delete"};
static const char *const events[PARTS] = {NULL, "INSERT", "UPDATE", "DELETE"};

static const char definition_sql[] = "SELECT sql FROM sqlite_schema"
                                     " WHERE name = 'keyweir:' || ?1 || ':' || ?2 || ?3";

/* SQLite fires the newest trigger first. One that ends in RAISE(IGNORE) or RAISE(FAIL) keeps the
 * write and skips the older triggers. */
static const char rival_sql[] =
    "SELECT name FROM (SELECT rowid AS place, name,"
    "  replace(replace(replace(replace(sql, ' ', ''), char(9), ''), char(10), ''), char(13), '')"
    "  AS text FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE)"
    " WHERE (text LIKE '%AFTER%RAISE(IGNORE%' OR text LIKE '%AFTER%RAISE(FAIL%') AND place >"
    "  (SELECT rowid FROM sqlite_schema WHERE name = 'keyweir:' || ?1 || ':' || ?2 || ':insert')";

/* Every change of the schema raises its version. A CREATE also adds one object, so the difference
 * of the two stays; a DROP, ALTER, VACUUM or restore through the backup API moves it. Creating a
 * virtual table adds several objects, which could cancel a move, so those count apart. */
static const char epoch_sql[] =
    "SELECT (count(*) FILTER (WHERE type = 'table' AND rootpage = 0) << 32) - count(*)"
    " FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'";

static void append_name(sqlite3_str *sql, const kw_sqlite_table *table, log_part part) {
    sqlite3_str_appendf(sql, "\"keyweir:%w:%w%s\"", table->name, table->key, suffixes[part]);
}

static void append_entry(sqlite3_str *sql, const kw_sqlite_table *table, kw_change change) {
    sqlite3_str_appendf(sql,
                        "\n  INSERT INTO " KW_SQLITE_LOG "(tag, at, kind, key)"
                        "\n  SELECT random(), " KW_SQLITE_NOW ", %d, %s.\"%w\"",
                        table->name, table->key, change, change == KW_CHANGE_DELETE ? "OLD" : "NEW",
                        table->key);
}

/* The update trigger names no columns, since UPDATE OF misses a change made through `rowid`. */
static void append_definition(sqlite3_str *sql, const kw_sqlite_table *table, log_part part) {
    sqlite3_str_appendall(sql, part == LOG_TABLE ? "CREATE TABLE " : "CREATE TRIGGER ");
    append_name(sql, table, part);
    if (part == LOG_TABLE) {
        sqlite3_str_appendall(
            sql, "(seq INTEGER PRIMARY KEY, tag INTEGER, at INTEGER, kind INTEGER, key)");
        return;
    }
    sqlite3_str_appendf(sql, " AFTER %s ON \"%w\" BEGIN", events[part], table->name);
    if (part == ON_UPDATE) {
        append_entry(sql, table, KW_CHANGE_DELETE);
        sqlite3_str_appendf(sql, "\n  WHERE OLD.\"%w\" IS NOT NEW.\"%w\" COLLATE BINARY;",
                            table->key, table->key);
    }
    append_entry(sql, table, part == ON_DELETE ? KW_CHANGE_DELETE : KW_CHANGE_WRITE);
    sqlite3_str_appendall(sql, ";\nEND");
}

static void append_drops(sqlite3_str *sql, const kw_sqlite_table *table) {
    for (log_part part = LOG_TABLE; part < PARTS; part++) {
        sqlite3_str_appendf(sql, "DROP %s IF EXISTS ", part == LOG_TABLE ? "TABLE" : "TRIGGER");
        append_name(sql, table, part);
        sqlite3_str_appendall(sql, ";\n");
    }
}

/* The log begins anew, which voids every cursor. Its first entry tells whether there was a log
 * before, and so whether history is lost. A savepoint works inside a transaction or without one. */
static char *install_sql(const kw_sqlite_table *table) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql,
                        "SAVEPOINT keyweir;\n"
                        "CREATE TEMP TABLE keyweir_first AS SELECT 2 + count(*) AS kind\n"
                        "  FROM main.sqlite_master WHERE name = 'keyweir:%q:%q';\n",
                        table->name, table->key);
    append_drops(sql, table);
    for (log_part part = LOG_TABLE; part < PARTS; part++) {
        append_definition(sql, table, part);
        sqlite3_str_appendall(sql, ";\n");
    }
    sqlite3_str_appendf(sql,
                        "INSERT INTO " KW_SQLITE_LOG "(tag, at, kind)\n"
                        "  SELECT random(), " KW_SQLITE_NOW ", kind FROM temp.keyweir_first;\n"
                        "DROP TABLE temp.keyweir_first;\n"
                        "RELEASE keyweir;\n",
                        table->name, table->key);
    return sqlite3_str_finish(sql);
}

static char *uninstall_sql(const kw_sqlite_table *table) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, "BEGIN IMMEDIATE;\n");
    append_drops(sql, table);
    sqlite3_str_appendall(sql, "COMMIT;\n");
    return sqlite3_str_finish(sql);
}

static kw_status run_and_free(kw_sqlite_connection *connection, char *sql, kw_error *error) {
    kw_status status =
        sql != NULL ? kw_sqlite_execute(connection, sql, error) : kw_sql_out_of_memory(error);
    sqlite3_free(sql);
    return status;
}

/* A migration file may have been given other line ends, indents or case. */
static bool is_same_sql(const char *one, const char *other) {
    for (;; one++, other++) {
        one += strspn(one, " \t\r\n");
        other += strspn(other, " \t\r\n");
        if (*one == '\0' || kw_sqlite_lower(*one) != kw_sqlite_lower(*other)) {
            return *one == *other;
        }
    }
}

static kw_status check_part(kw_sqlite_connection *connection, log_part part, kw_error *error) {
    const kw_sqlite_table *table = connection->table;
    sqlite3_stmt *row;
    const char *names[] = {table->name, table->key, suffixes[part]};
    kw_status status = kw_sqlite_query(connection, definition_sql, names, &row, error);
    const char *fault = "missing";
    if (status == KW_OK) {
        sqlite3_str *sql = sqlite3_str_new(NULL);
        append_definition(sql, table, part);
        char *expected = sqlite3_str_finish(sql);
        const char *found = (const char *)sqlite3_column_text(row, 0);
        if (expected == NULL || found == NULL) {
            status = kw_sql_out_of_memory(error);
        } else if (!is_same_sql(expected, found)) {
            status = KW_ABSENT;
            fault = "not as it was installed";
        }
        sqlite3_free(expected);
    }
    if (status == KW_ABSENT) {
        kw_fail(error, KW_ERR_IO,
                "SQLite %s: the %s \"keyweir:%s:%s%s\" is %s; install the feed, or set "
                "keep_installed",
                table->path, part == LOG_TABLE ? "table" : "trigger", table->name, table->key,
                suffixes[part], fault);
    }
    return status;
}

kw_status kw_sqlite_check_installed(kw_sqlite_connection *connection, kw_error *error) {
    const kw_sqlite_table *table = connection->table;
    if (!connection->column.in_ordinary_table) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "SQLite %s: %s is a view or a virtual table, whose writes no trigger sees",
                       table->path, table->name);
    }
    for (log_part part = LOG_TABLE; part < PARTS; part++) {
        kw_status status = check_part(connection, part, error);
        if (status != KW_OK) {
            return status;
        }
    }
    sqlite3_stmt *rival;
    const char *names[] = {table->name, table->key};
    kw_status status = kw_sqlite_query(connection, rival_sql, names, &rival, error);
    if (status != KW_OK) {
        return status == KW_ABSENT ? KW_OK : status;
    }
    const char *name = (const char *)sqlite3_column_text(rival, 0);
    kw_fail(error, KW_ERR_IO,
            "SQLite %s: the trigger \"%s\" can keep the feed's triggers from firing; install the "
            "feed again, so that they fire first",
            table->path, name != NULL ? name : "");
    return KW_ABSENT;
}

kw_status kw_sqlite_schema_epoch(kw_sqlite_connection *connection, int64_t *epoch,
                                 kw_error *error) {
    sqlite3_stmt *row;
    kw_status status = kw_sqlite_query(connection, epoch_sql, NULL, &row, error);
    *epoch = status == KW_OK ? connection->schema_version + sqlite3_column_int64(row, 0) : 0;
    return status;
}

/* Looks again under the write lock: another process may have installed, or dropped the column. */
static kw_status install_under_lock(kw_sqlite_connection *connection, kw_error *error) {
    kw_status status = kw_sqlite_execute(connection, "BEGIN IMMEDIATE", error);
    if (status == KW_OK) {
        status = kw_sqlite_inspect_column(connection, error);
    }
    if (status == KW_OK) {
        status = kw_sqlite_end_read(connection, kw_sqlite_check_installed(connection, error));
    }
    if (status == KW_ABSENT) {
        status = run_and_free(connection, install_sql(connection->table), error);
    }
    return status == KW_OK ? kw_sqlite_execute(connection, "COMMIT", error) : status;
}

kw_status kw_sqlite_install(kw_sqlite_connection *connection, kw_error *error) {
    kw_status status = kw_sqlite_begin_read(connection, error);
    if (status == KW_OK) {
        status = kw_sqlite_check_installed(connection, error);
    }
    if (kw_sqlite_end_read(connection, status) == KW_ABSENT) {
        status = install_under_lock(connection, error);
    }
    kw_sqlite_disconnect(connection);
    return status;
}

static kw_status uninstall(kw_sqlite_connection *connection, kw_error *error) {
    kw_status status = kw_sqlite_connect(connection, error);
    if (status == KW_OK) {
        status = run_and_free(connection, uninstall_sql(connection->table), error);
    }
    kw_sqlite_disconnect(connection);
    return status;
}

static kw_status run_once(kw_status (*job)(kw_sqlite_connection *, kw_error *),
                          const kw_sqlite_options *options, kw_error *error) {
    kw_sqlite_table table;
    kw_status status = kw_sqlite_table_init(&table, options, error);
    if (status == KW_OK) {
        kw_sqlite_connection connection = {.table = &table};
        kw_sqlite_set_deadline(&connection, kw_now() + KW_SQLITE_PATIENCE);
        status = job(&connection, error);
    }
    kw_sqlite_table_clear(&table);
    return status;
}

kw_status kw_sqlite_feed_install(const kw_sqlite_options *options, kw_error *error) {
    return run_once(kw_sqlite_install, options, error);
}

kw_status kw_sqlite_feed_uninstall(const kw_sqlite_options *options, kw_error *error) {
    return run_once(uninstall, options, error);
}

kw_status kw_sqlite_feed_sql(char **sql, const kw_sqlite_options *options, kw_error *error) {
    if (sql == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_sqlite_feed_sql: sql is NULL");
    }
    *sql = NULL;
    kw_sqlite_table table;
    kw_status status = kw_sqlite_table_init(&table, options, error);
    if (status == KW_OK) {
        char *script = install_sql(&table);
        *sql = script != NULL ? strdup(script) : NULL;
        sqlite3_free(script);
        status = *sql != NULL ? KW_OK : kw_sql_out_of_memory(error);
    }
    kw_sqlite_table_clear(&table);
    return status;
}
