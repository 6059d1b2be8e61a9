#include "change_log.h"

#include "cursor.h"
#include "release_1_0.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The upper halves of our advisory locks' keys. The lower half is the log's hash. */
#define INSTALL_LOCKS UINT64_C(0x6b770000)
#define SKIP_LOCKS UINT64_C(0x6b770001)

// clang-format off
/* A trigger, so that pruning by hand is noticed too. Transaction numbers from the future came with
 * a dump of another cluster, and mean nothing here. */
static const char note_body[] =
    "$keyweir_body$\n"
    "  BEGIN\n"
    "    INSERT INTO <pruned> AS p (times, newest)\n"
    "      <newest gone>\n"
    "    ON CONFLICT (one) DO UPDATE SET times = p.times + 1, newest = greatest(excluded.newest,\n"
    "      CASE WHEN p.newest <= pg_snapshot_xmax(pg_current_snapshot()) THEN p.newest END);\n"
    "    RETURN NULL;\n"
    "  END $keyweir_body$";

static const char logs[] =
    "(SELECT c.oid AS id, c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace\n"
    "      WHERE nspname = <schema name> AND relname IN (<log names>) AND relkind = 'r') logs";

static const char lacks_via[] =
    "NOT EXISTS (SELECT FROM <logs>\n"
    "      JOIN pg_attribute ON attrelid = id AND attname = 'via')";

static const char log_trouble[] =
    "CASE WHEN (SELECT count(*) FROM <logs>) < 3\n"
    "      THEN 'its change log is not installed'\n"
    "    WHEN NOT EXISTS (SELECT FROM <logs>\n"
    "      JOIN pg_trigger ON tgrelid = id AND tgname = '<feed>' AND tgenabled = 'A'\n"
    "      JOIN pg_proc p ON p.oid = tgfoid AND prosecdef\n"
    "      WHERE relname = '<feed>_changes' AND tgtype = " KW_PG_AFTER_DELETE " AND tgqual IS NULL\n"
    "        AND (" KW_PG_SOURCE_IS("\n          <note>") "\n"
    "          OR <has old trigger> AND " KW_PG_SOURCE_IS("\n          <note of 1.0>") "))\n"
    "      THEN 'its change log has a trigger that is missing, disabled or altered'\n"
    "    WHEN <has dependencies> AND <lacks via>\n"
    "      THEN 'its change log must be upgraded for depends_on'\n"
    "    END";

/* The triggers see only pg_catalog, and the source sees the role's search path. They must not take
 * one name for two functions. */
static const char ambiguous_function[] =
    "(SELECT format('key_expression must name the schema of %I()', min(proname))\n"
    "      FROM regexp_matches(<expression text>, '(?<![.[:alnum:]_\"])\"?([[:alnum:]_]+)\"? *[(]', 'g') m\n"
    "      JOIN pg_proc p ON proname IN (m[1], lower(m[1]))\n"
    "      WHERE pronamespace <> 'pg_catalog'::regnamespace AND pg_function_is_visible(p.oid)\n"
    "      HAVING count(*) > 0)";

static const char has_old_trigger[] =
    "EXISTS (SELECT FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid\n"
    "      JOIN pg_namespace n ON n.oid = relnamespace\n"
    "      WHERE nspname = <schema name> AND relname = <table name>\n"
    "        AND tgname = '<feed>' AND tgtype = " KW_PG_EACH_WRITTEN_ROW ")";

/* Making the tables unlogged is a gap. So it waits for the end of release 1.0's trigger, unless a
 * publication of all tables is sending them to subscribers. One that names them is respected. */
static const char must_be_unlogged[] =
    "(EXISTS (SELECT FROM <logs> WHERE relpersistence = 'p')\n"
    "      AND NOT EXISTS (SELECT FROM <logs> JOIN pg_publication_rel ON prrelid = id)\n"
    "      AND (NOT <has old trigger> OR EXISTS (SELECT FROM pg_publication_tables\n"
    "        WHERE schemaname = <schema name> AND tablename IN (<log names>))))";

/* A restore creates a table's primary key only after it has loaded every table. */
enum {
    PROBLEM, PERMITTED, OUTDATED, HAS_OLD_TRIGGER, RESTORING, SCRIPT_RUNNING, UNLOGGED,
    LIFE, LIFE_OF_ANY_VALUE, LIVES_OF_1_0, OBJECTS, VERSION
};
static const char inspect_sql[] =
    "SELECT <problem>,"
    "  (SELECT bool_and(has_table_privilege(id, privilege)"
    "     AND has_schema_privilege(relnamespace, 'USAGE'))"
    "   FROM <logs>, unnest('{SELECT,INSERT,DELETE}'::text[]) privilege"
    "   WHERE relname = '<feed>_marks' OR privilege = 'SELECT'"
    "     OR relname = '<feed>_changes' AND (privilege = 'DELETE' OR <publishes>)),"
    "  <outdated>,"
    "  <has old trigger>,"
    "  EXISTS (SELECT FROM pg_stat_activity"
    "      WHERE datname = current_database() AND application_name = 'pg_restore')"
    "    OR EXISTS (SELECT FROM <logs>"
    "      WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = id AND indisprimary)),"
    "  EXISTS (SELECT FROM pg_stat_activity"
    "    WHERE datname = current_database() AND application_name = 'psql'"
    "      AND backend_xid IS NOT NULL),"
    "  (SELECT bool_and(relpersistence = 'u') FROM <logs>),"
    "  " KW_PG_HALF("<shape>") " || " KW_PG_HALF("<run>") ","
    "  " KW_PG_HALF("<shape of any value>") " || " KW_PG_HALF("<run>") ","
    "  <lives of 1.0>,"
    "  objects,"
    "  " KW_PG_VERSION("objects", "<run>")
    " FROM (SELECT <roots> || 0::oid || <objects> OFFSET 0) found(objects)";

/* Two kinds of open transaction have writes that the log lacks, and a scan would miss them too. One
 * found the log out of its trigger's reach. The other was prepared before a crash or a failover
 * emptied the unlogged tables; a mark of this run or this shape shows that none has since. */
static const char unfinished_sql[] =
    "SELECT CASE locktype"
    "   WHEN 'advisory' THEN 'a transaction whose writes could not be recorded is still open'"
    "   ELSE 'a transaction that was prepared before a crash or a failover is still open' END"
    " FROM pg_locks"
    " WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    "   AND (locktype = 'advisory' AND objsubid = 1"
    "       AND (classid::bigint << 32 | objid::bigint) = <skip lock>"
    "     OR $2::boolean AND pid IS NULL AND relation = <changes name>::regclass"
    "       AND NOT EXISTS (SELECT FROM <marks>"
    "         WHERE left(life, 16) = left($1, 16) OR right(life, 16) = right($1, 16)))"
    " LIMIT 1";
// clang-format on

/* A name that needs no quotes and leaves room for suffixes: part of the table's, and a hash. */
static void define_names(kw_pg_table *table) {
    kw_sql_words *words = &table->words;
    const char *name = table->options.table;
    const char *whole = kw_sql_format(words, NULL, "%s.%s", name, table->options.key_name);
    const uint32_t hash = kw_pg_checksum(whole, strlen(whole));
    const size_t plain = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    kw_sql_format(words, "feed", "keyweir_%.*s_%08" PRIx32, plain < 24 ? (int)plain : 24, name,
                  hash);
    kw_sql_format(words, "lock", "%" PRIu64, INSTALL_LOCKS << 32 | hash);
    kw_sql_format(words, "skip lock", "%" PRIu64, SKIP_LOCKS << 32 | hash);
    kw_sql_literal(words, "changes name",
                   kw_sql_expand(words, "changes", "<schema>.<feed>_changes"));
    kw_sql_expand(words, "marks", "<schema>.<feed>_marks");
    kw_sql_expand(words, "pruned", "<schema>.<feed>_pruned");
    kw_sql_expand(words, "log names", "'<feed>_changes', '<feed>_marks', '<feed>_pruned'");
    kw_sql_expand(words, "logs", logs);
}

/* Defines a word that lists one piece of every watch. */
static void list_watches(kw_pg_log *log, const char *name, kw_pg_piece piece,
                         const char *separator) {
    size_t room = 1;
    for (size_t i = 0; i < log->watch_count; i++) {
        room += strlen(log->watches[i].sql[piece]) + strlen(separator);
    }
    char *list = kw_sql_allocate(&log->table.words, room);
    char *end = list;
    for (size_t i = 0; list != NULL && i < log->watch_count; i++) {
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), log->watches[i].sql[piece]);
    }
    kw_sql_verbatim(&log->table.words, name, list != NULL ? list : "");
}

static void define_problem(kw_pg_log *log) {
    const kw_sql_options *options = &log->table.options;
    kw_sql_words *words = &log->table.words;
    list_watches(log, "unfit", KW_PG_UNFIT, ",\n    ");
    if (options->key_expression != NULL) {
        kw_sql_literal(words, "expression text", options->key_expression);
        kw_sql_expand(words, "ambiguous function", ambiguous_function);
        kw_sql_expand(words, "unfit", "<unfit>,\n    <ambiguous function>");
    }
    kw_sql_verbatim(words, "newest gone", KW_PG_NEWEST_GONE_OF_1_0);
    kw_sql_expand(words, "note of 1.0", note_body);
    kw_sql_verbatim(words, "newest gone", "SELECT 1, xid FROM gone ORDER BY xid DESC LIMIT 1");
    kw_sql_expand(words, "note", note_body);
    kw_sql_expand(words, "has old trigger", has_old_trigger);
    kw_sql_expand(words, "lacks via", lacks_via);
    kw_sql_verbatim(words, "has dependencies", options->depends_on_count > 0 ? "true" : "false");
    kw_sql_expand(words, "log trouble", log_trouble);
    list_watches(log, "watch trouble", KW_PG_TROUBLE, ",\n    ");
    kw_sql_expand(words, "problem", "coalesce(<unfit>,\n    <log trouble>,\n    <watch trouble>)");

    kw_sql_expand(words, "must be unlogged", must_be_unlogged);
    kw_sql_expand(words, "outdated", "(<lacks via> OR <must be unlogged>)");
}

static void write_sql(kw_pg_log *log) {
    const kw_sql_options *options = &log->table.options;
    kw_sql_words *words = &log->table.words;
    define_problem(log);
    list_watches(log, "shape", KW_PG_SHAPE, " || ");
    list_watches(log, "shape of any value", KW_PG_SHAPE_OF_ANY_VALUE, "\n      || ");
    list_watches(log, "roots", KW_PG_ROOT, " || ");
    list_watches(log, "objects", KW_PG_OBJECTS, " || ");
    list_watches(log, "watches", KW_PG_NAME, "', '");
    list_watches(log, "watched tables", KW_PG_TABLE, ", ");
    list_watches(log, "repair watches", KW_PG_REPAIR, "");
    kw_sql_expand(words, "concerns us", "(via IS NULL OR via IN ('<watches>'))");
    kw_sql_verbatim(words, "run", "coalesce($1::text, " KW_PG_RUN ")");
    kw_pg_define_lives_of_1_0(words, options);
    kw_sql_verbatim(words, "publishes", options->publish_changes ? "true" : "false");
    log->inspect_sql = kw_sql_expand(words, NULL, inspect_sql);
    log->unfinished_sql = kw_sql_expand(words, NULL, unfinished_sql);
}

kw_status kw_pg_log_open(kw_pg_log *log, const kw_postgres_options *options, bool offline,
                         kw_pg_connection *connection, kw_error *error) {
    kw_pg_table *table = &log->table;
    const kw_status status = kw_pg_table_open(table, options, offline, connection, error);
    if (status != KW_OK) {
        return status;
    }
    define_names(table);
    log->watch_count = 1 + table->options.depends_on_count;
    log->watches = kw_sql_allocate(&table->words, log->watch_count * sizeof *log->watches);
    if (log->watches == NULL) {
        return kw_sql_out_of_memory(error);
    }
    for (size_t i = 0; i < log->watch_count; i++) {
        kw_pg_watch_define(&log->watches[i], table,
                           i > 0 ? &table->options.depends_on[i - 1] : NULL);
    }
    write_sql(log);
    return kw_sql_words_check(&table->words, error);
}

static void note_break(kw_pg_inspection *found, const kw_pg_log *log, const char *cause) {
    found->broken = true;
    found->repairable = strncmp(cause, "its ", 4) == 0;
    (void)snprintf(found->problem, sizeof found->problem,
                   "changes of %s are not being recorded: %s", log->table.quoted, cause);
}

static void read_inspection(kw_pg_inspection *found, const kw_pg_log *log, const PGresult *row) {
    free(found->objects);
    *found = (kw_pg_inspection){.objects = strdup(PQgetvalue(row, 0, OBJECTS)),
                                .outdated = kw_pg_is_true(row, 0, OUTDATED),
                                .has_old_trigger = kw_pg_is_true(row, 0, HAS_OLD_TRIGGER),
                                .restoring = kw_pg_is_true(row, 0, RESTORING),
                                .script_running = kw_pg_is_true(row, 0, SCRIPT_RUNNING),
                                .unlogged = kw_pg_is_true(row, 0, UNLOGGED)};
    (void)snprintf(found->version, sizeof found->version, "%s", PQgetvalue(row, 0, VERSION));
    (void)snprintf(found->life, KW_PG_LIFE_SIZE, "%s", PQgetvalue(row, 0, LIFE));
    (void)snprintf(found->life_of_any_value, KW_PG_LIFE_SIZE, "%s",
                   PQgetvalue(row, 0, LIFE_OF_ANY_VALUE));
    (void)snprintf(found->lives_of_1_0, sizeof found->lives_of_1_0, "%s",
                   PQgetvalue(row, 0, LIVES_OF_1_0));
    if (!PQgetisnull(row, 0, PROBLEM)) {
        note_break(found, log, PQgetvalue(row, 0, PROBLEM));
    } else if (!kw_pg_is_true(row, 0, PERMITTED)) {
        (void)snprintf(found->problem, sizeof found->problem,
                       "this role may not use the change log of %s: grant it SELECT, INSERT and "
                       "DELETE on the three keyweir_ tables, and USAGE on their schema",
                       log->table.quoted);
    }
}

kw_status kw_pg_log_inspect(const kw_pg_log *log, kw_pg_connection *connection, kw_instant deadline,
                            kw_pg_inspection *found, kw_error *error) {
    PGresult *row = NULL;
    const kw_pg_query inspect[] = {{.sql = KW_PG_POLL_SETTINGS_SQL, .frequent = true},
                                   {.sql = log->inspect_sql,
                                    .frequent = true,
                                    .count = 1,
                                    .parameters = {kw_pg_known_run(connection)},
                                    .result = &row}};
    kw_status status = kw_pg_transact(connection, KW_PG_READ, inspect, 2, deadline, error);
    if (status != KW_OK) {
        return status;
    }
    read_inspection(found, log, row);
    PQclear(row);
    if (found->objects == NULL) {
        return kw_sql_out_of_memory(error);
    }
    if (found->problem[0] != '\0') {
        return KW_OK;
    }
    const kw_pg_query unfinished = {.sql = log->unfinished_sql,
                                    .count = 2,
                                    .parameters = {found->life, found->unlogged ? "t" : "f"},
                                    .result = &row};
    status = kw_pg_read(connection, &unfinished, deadline, error);
    if (status == KW_OK && PQntuples(row) > 0) {
        note_break(found, log, PQgetvalue(row, 0, 0));
    }
    PQclear(row);
    return status;
}
