#include "install.h"

#include "catalog.h"

#include <string.h>

/* The lock keeps instances that start together from dropping each other's new triggers. It belongs
 * to the session, so installing has a connection of its own, and ends by closing it. */
// clang-format off
static const char begin_sql[] =
    "SET SESSION lock_wait_timeout = <patience>, innodb_lock_wait_timeout = <patience>;\n"
    "SELECT GET_LOCK(<feed name>, 4 * <patience>),\n"
    "  @@log_bin AND @@global.binlog_format = 'STATEMENT'";

/* Another database may have a table of the same name, and so triggers of the same names. */
static const char triggers_sql[] =
    "SELECT TRIGGER_SCHEMA, TRIGGER_NAME FROM information_schema.TRIGGERS\n"
    "WHERE LOCATE(<feed name>, TRIGGER_NAME) = 1\n"
    "  AND IF(LOCATE(<other log>, ACTION_STATEMENT) > 0,\n"
    "         LOCATE(CAST(<this log> AS BINARY), CAST(ACTION_STATEMENT AS BINARY)) > 0,\n"
    "         CAST(TRIGGER_SCHEMA AS BINARY) = CAST(<schema name> AS BINARY))";
// clang-format on

/* Any larger pool could hand out another connection than the one that holds the lock. */
#define ONE_CONNECTION KW_MY_SCANS

/* A copy of a log, with a database that nothing else uses. */
typedef struct session {
    kw_my_log log;
    kw_sql_words words;
    kw_instant deadline;
    bool logs_statements;
} session;

static kw_status run(session *self, const char *pattern, kw_my_reply *reply, kw_error *error) {
    return kw_my_ask_words(self->log.table.database, ONE_CONNECTION, &self->words,
                           &(kw_my_query){pattern, self->deadline, NULL}, reply, error);
}

/* For SQL that is complete, in which nothing is to be expanded. */
static kw_status execute(session *self, const char *sql, kw_error *error) {
    return kw_my_ask(self->log.table.database, ONE_CONNECTION,
                     &(kw_my_query){sql, self->deadline, NULL}, NULL, error);
}

static kw_status begin(session *self, const kw_my_log *log, int patience, kw_instant deadline,
                       kw_error *error) {
    *self = (session){*log, kw_sql_words_within(&log->table.words), deadline, false};
    self->log.table.database = NULL;
    self->log.table.options.share_connections = false;
    kw_sql_format(&self->words, "patience", "%d", patience);
    kw_my_reply reply = {0};
    kw_status status = kw_my_table_connect(&self->log.table, error);
    if (status == KW_OK) {
        status = run(self, begin_sql, &reply, error);
    }
    if (status == KW_OK) {
        char *const *row = mysql_fetch_row(reply.results[0]);
        self->logs_statements = kw_my_number(row[1]) != 0;
        if (kw_my_number(row[0]) == 0) {
            status = kw_fail(error, KW_ERR_TIMEOUT, "another session is installing the feed of %s",
                             log->table.quoted);
        }
    }
    kw_my_reply_free(&reply);
    return status;
}

static void end(session *self) {
    kw_my_database_close(self->log.table.database);
    kw_sql_words_free(&self->words);
}

/* A trigger with a mistake in the key expression would fail the application's writes, or log every
 * one of them as a change of everything. */
static kw_status check_expression(session *self, kw_error *error) {
    const kw_sql_options *options = &self->log.table.options;
    if (options->key_expression == NULL) {
        return KW_OK;
    }
    kw_sql_verbatim(&self->words, "expression", options->key_expression);
    kw_sql_list(&self->words, "columns", options->key_columns, options->key_column_count,
                "<column>", ", ");
    return run(self,
               "SELECT <expression>\nFROM (SELECT <columns> FROM <table> LIMIT 0) AS <bare table>",
               NULL, error);
}

static kw_status create_missing(session *self, MYSQL_RES *catalog, kw_error *error) {
    const kw_my_log *log = &self->log;
    kw_my_reply reply;
    kw_status status = run(self, "SELECT 1 FROM <changes>, <batches> LIMIT 0", &reply, error);
    kw_my_reply_free(&reply);
    bool changed = reply.code == ER_NO_SUCH_TABLE || reply.code == ER_TABLEACCESS_DENIED_ERROR;
    if (changed) {
        status = execute(self, log->create_sql, error);
    }
    for (size_t i = 0; status == KW_OK && i < log->watched_count * KW_MY_TRIGGERS; i++) {
        const kw_my_watched *watched = &log->watched[i / KW_MY_TRIGGERS];
        const kw_my_trigger *trigger = &watched->triggers[i % KW_MY_TRIGGERS];
        if (!kw_my_catalog_has_trigger(catalog, log, watched, trigger)) {
            status = execute(self, trigger->drop_sql, error);
            status = status == KW_OK ? execute(self, trigger->create_sql, error) : status;
            changed = true;
        }
    }
    /* The catalog tells a new trigger from an old one only to a hundredth of a second. */
    if (status == KW_OK && changed) {
        status = execute(self, log->renew_sql, error);
    }
    return status == KW_OK && log->grant_sql[0] != '\0' ? execute(self, log->grant_sql, error)
                                                        : status;
}

kw_status kw_my_install(const kw_my_log *log, int patience, kw_instant deadline, kw_error *error) {
    session self;
    kw_my_reply catalog = {0};
    kw_my_depth depth;
    kw_status status = begin(&self, log, patience, deadline, error);
    if (status == KW_OK && self.logs_statements) {
        status =
            kw_fail(error, KW_ERR_UNSUPPORTED,
                    "with binlog_format = STATEMENT, the triggers would make the application's "
                    "writes unsafe to replicate; set it to ROW or MIXED");
    }
    if (status == KW_OK) {
        status = kw_my_catalog_read(&catalog, &depth, &self.log, deadline, error);
    }
    if (status == KW_OK) {
        status = kw_my_catalog_check_tables(catalog.results[0], log, error);
    }
    if (status == KW_OK) {
        status = check_expression(&self, error);
    }
    if (status == KW_OK) {
        status = create_missing(&self, catalog.results[0], error);
    }
    kw_my_reply_free(&catalog);
    end(&self);
    return status;
}

kw_status kw_mysql_feed_install(const kw_mysql_options *options, kw_error *error) {
    kw_my_log log = {0};
    kw_status status = kw_my_log_open(&log, options, error);
    if (status == KW_OK) {
        status = kw_my_install(&log, KW_MY_INSTALL_PATIENCE, kw_now() + KW_MY_SETUP_TIME, error);
    }
    kw_my_table_close(&log.table);
    return status;
}

/* The triggers go first, since without the log they would fail every write. They are found by
 * name, because a renamed table takes its triggers along. */
static kw_status drop_all(session *self, kw_error *error) {
    kw_sql_words *words = &self->words;
    kw_sql_literal(words, "other log", kw_sql_expand(words, NULL, ".<bare changes>"));
    kw_sql_literal(words, "this log", kw_sql_expand(words, NULL, "<changes>"));
    kw_my_reply triggers;
    kw_status status = run(self, triggers_sql, &triggers, error);
    for (MYSQL_ROW row; status == KW_OK && (row = mysql_fetch_row(triggers.results[0])) != NULL;) {
        kw_sql_identifier(words, "its schema", row[0]);
        kw_sql_identifier(words, "trigger", row[1]);
        status = run(self, "DROP TRIGGER IF EXISTS <its schema>.<trigger>", NULL, error);
    }
    kw_my_reply_free(&triggers);
    /* An account that cannot see the triggers fails here, before it drops the log under them. */
    for (size_t i = 0; status == KW_OK && i < self->log.watched_count * KW_MY_TRIGGERS; i++) {
        status = execute(
            self, self->log.watched[i / KW_MY_TRIGGERS].triggers[i % KW_MY_TRIGGERS].drop_sql,
            error);
    }
    return status == KW_OK ? run(self, "DROP TABLE IF EXISTS <changes>, <batches>", NULL, error)
                           : status;
}

kw_status kw_mysql_feed_uninstall(const kw_mysql_options *options, kw_error *error) {
    kw_my_log log = {0};
    kw_status status = kw_my_log_open(&log, options, error);
    if (status == KW_OK) {
        session self;
        status = begin(&self, &log, KW_MY_INSTALL_PATIENCE, kw_now() + KW_MY_SETUP_TIME, error);
        status = status == KW_OK ? drop_all(&self, error) : status;
        end(&self);
    }
    kw_my_table_close(&log.table);
    return status;
}

static const char *write_script(kw_my_log *log) {
    kw_sql_words *words = &log->table.words;
    const char *script =
        kw_sql_format(words, NULL, "SET NAMES utf8mb4;\n%s;\nDELIMITER ;;\n", log->create_sql);
    for (size_t i = 0; i < log->watched_count * KW_MY_TRIGGERS; i++) {
        const kw_my_trigger *trigger =
            &log->watched[i / KW_MY_TRIGGERS].triggers[i % KW_MY_TRIGGERS];
        script = kw_sql_format(words, NULL, "%s%s;;\n%s;;\n", script, trigger->drop_sql,
                               trigger->create_sql);
    }
    return kw_sql_format(words, NULL, "%sDELIMITER ;\n%s;\n%s%s", script, log->renew_sql,
                         log->grant_sql, log->grant_sql[0] != '\0' ? ";\n" : "");
}

kw_status kw_mysql_feed_sql(char **sql, const kw_mysql_options *options, kw_error *error) {
    if (kw_sql_need(sql, __func__, "sql", error) != KW_OK) {
        return KW_ERR_INVALID;
    }
    *sql = NULL;
    kw_my_log log = {0};
    kw_status status = kw_my_log_open(&log, options, error);
    if (status == KW_OK) {
        const char *script = write_script(&log);
        *sql = log.table.words.failed ? NULL : strdup(script);
        status = *sql != NULL ? KW_OK : kw_sql_out_of_memory(error);
    }
    kw_my_table_close(&log.table);
    return status;
}
