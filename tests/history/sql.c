#include "sql.h"

#include <libpq-fe.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct sql {
    sqlite3 *sqlite;
    PGconn *postgres;
    char answer[1024]; /* the first field of the last row */
};

/* SQLite's own handler backs off to 100 ms, which would let one writer starve the others. */
static int wait_for_lock(void *context, int tries) {
    (void)context;
    usleep(1000);
    return tries < 60000;
}

sql *sql_open(const backends *backends) {
    sql *self = calloc(1, sizeof *self);
    if (self == NULL) {
        die("out of memory");
    }
    bool ready = false;
    if (backends->database == DATABASE_POSTGRES) {
        self->postgres = PQconnectdb(backends->location);
        ready = sql_try(self, "SET application_name = " SQL_APPLICATION
                              "; SET client_min_messages = error");
    } else {
        ready = sqlite3_open(backends->location, &self->sqlite) == SQLITE_OK &&
                sqlite3_busy_handler(self->sqlite, wait_for_lock, NULL) == SQLITE_OK &&
                sql_try(self, "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF");
    }
    if (!ready) {
        die("cannot open %s: %s", backends->location, sql_error(self));
    }
    return self;
}

void sql_close(sql *sql) {
    sqlite3_close(sql->sqlite);
    PQfinish(sql->postgres);
    free(sql);
}

static int keep_answer(void *context, int count, char **fields, char **names) {
    (void)count, (void)names;
    sql *self = context;
    snprintf(self->answer, sizeof self->answer, "%s", fields[0] != NULL ? fields[0] : "");
    return 0;
}

static bool run_on_postgres(sql *self, const char *statements) {
    PGresult *result = PQexec(self->postgres, statements);
    ExecStatusType status = PQresultStatus(result);
    if (PQntuples(result) > 0) {
        keep_answer(self, 1, (char *[]){PQgetvalue(result, PQntuples(result) - 1, 0)}, NULL);
    }
    PQclear(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

bool sql_try(sql *sql, const char *format, ...) {
    char statements[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(statements, sizeof statements, format, arguments);
    va_end(arguments);
    sql->answer[0] = '\0';
    return sql->postgres != NULL
               ? run_on_postgres(sql, statements)
               : sqlite3_exec(sql->sqlite, statements, keep_answer, sql, NULL) == SQLITE_OK;
}

bool sql_begin(sql *sql) {
    return sql_try(sql, sql->postgres != NULL ? "BEGIN" : "BEGIN IMMEDIATE");
}

const char *sql_error(const sql *sql) {
    return sql->postgres != NULL ? PQerrorMessage(sql->postgres) : sqlite3_errmsg(sql->sqlite);
}

/* Runs the statement that the query for this kind of database writes. */
static bool run_generated(sql *sql, const char *sqlite_query, const char *postgres_query) {
    return sql_try(sql, "%s", sql->postgres != NULL ? postgres_query : sqlite_query) &&
           sql->answer[0] != '\0' && sql_try(sql, "%s", sql->answer);
}

bool sql_prune_log(sql *sql) {
    return run_generated(
        sql,
        "SELECT printf('DELETE FROM \"%w\" WHERE seq < (SELECT max(seq) FROM \"%w\")', name, name)"
        " FROM sqlite_schema WHERE type = 'table' AND name GLOB 'keyweir:" TABLE ":*'",
        "SELECT format('DELETE FROM %I', tablename) FROM pg_tables"
        " WHERE tablename LIKE 'keyweir_" TABLE "_%_changes'");
}

bool sql_drop_a_trigger(sql *sql) {
    return run_generated(sql,
                         "SELECT printf('DROP TRIGGER \"%w\"', name) FROM sqlite_schema"
                         " WHERE type = 'trigger' ORDER BY random()",
                         "SELECT format('DROP TRIGGER %I ON " TABLE "', tgname) FROM pg_trigger"
                         " WHERE tgrelid = '" TABLE "'::regclass");
}
