/* Putting the change log and its triggers into the database, and taking them out again. */
#include "install.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
/* Unlogged tables are in no publication, cost the writers no WAL, and are emptied by exactly the
 * events after which a cursor must not go on: a crash, a failover, the restore of a hot backup. */
static const char create_tables[] =
    "    IF trouble LIKE 'its change log %' THEN\n"
    "      CREATE UNLOGGED TABLE IF NOT EXISTS <changes> (\n"
    "        xid xid8 NOT NULL DEFAULT pg_current_xact_id(),\n"
    "        id bigint NOT NULL,\n"
    "        deleted boolean NOT NULL,\n"
    "        key text,\n"
    "        PRIMARY KEY (xid, id));\n"
    "      CREATE UNLOGGED TABLE IF NOT EXISTS <marks> (\n"
    "        at timestamptz PRIMARY KEY,\n"
    "        life text NOT NULL,\n"
    "        prunings bigint NOT NULL,\n"
    "        seen pg_snapshot NOT NULL);\n"
    "      CREATE UNLOGGED TABLE IF NOT EXISTS <pruned> (\n"
    "        one boolean PRIMARY KEY DEFAULT true CHECK (one),\n"
    "        times bigint NOT NULL,\n"
    "        newest xid8 NOT NULL);\n"
    "    END IF;\n"
    "    IF trouble LIKE 'its change log has a trigger %' THEN\n"
    "      CREATE OR REPLACE FUNCTION <schema>.<feed>_note() RETURNS trigger LANGUAGE plpgsql\n"
    "        SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS <note>;\n"
    "      REVOKE ALL ON FUNCTION <schema>.<feed>_note FROM PUBLIC;\n"
    "      CREATE OR REPLACE TRIGGER <feed> AFTER DELETE ON <changes>\n"
    "        REFERENCING OLD TABLE AS gone EXECUTE FUNCTION <schema>.<feed>_note();\n"
    "      ALTER TABLE <changes> ENABLE ALWAYS TRIGGER <feed>;\n"
    "    END IF;\n";

/* These steps finish a new log, and upgrade one of release 1.0 in a way that its instances accept.
 *
 * `id` need only be positive, and unique in its transaction. A sequence would change the writer's
 * lastval(), random() would change its seeded numbers, and reading the log would cause
 * serialization failures. So it counts the session's inserts, above all that a sequence gave out. */
static const char upgrade_tables[] =
    "    IF <lacks via> THEN\n"
    "      ALTER TABLE <changes> ALTER id DROP IDENTITY IF EXISTS;\n"
    "      ALTER TABLE <changes>\n"
    "        ALTER id SET DEFAULT (1::bigint << 50) + CASE current_setting('track_counts')\n"
    "          WHEN 'on' THEN pg_stat_get_xact_tuples_inserted(<changes name>::regclass)\n"
    "          ELSE abs(uuid_hash_extended(gen_random_uuid(), 0) >> 2) END,\n"
    "        ALTER deleted SET DEFAULT false,\n"
    "        ALTER key DROP NOT NULL,\n"
    "        ADD via text;\n"
    "      CREATE INDEX IF NOT EXISTS <feed>_resets ON <changes> (xid) WHERE key IS NULL;\n"
    "    END IF;\n"
    "    IF <must be unlogged> THEN\n"
    "      TRUNCATE <changes>;\n"
    "      ALTER TABLE <changes> SET UNLOGGED;\n"
    "      ALTER TABLE <marks> SET UNLOGGED;\n"
    "      ALTER TABLE <pruned> SET UNLOGGED;\n"
    "    END IF;\n";

/* Also those of dependencies that other options name. */
static const char functions[] =
    "(SELECT p.oid::regprocedure AS id, proowner FROM pg_proc p\n"
    "      JOIN pg_namespace n ON n.oid = pronamespace AND nspname = <schema name>\n"
    "      WHERE proname ~ '^<feed>(_[0-9a-f]{8})?_(record|note)$') functions";

/* What the table's owner should own, so that an installer with more rights lends it none of them. */
static const char misowned[] =
    "(SELECT object FROM (\n"
    "        SELECT 'TABLE ' || id::regclass, relowner FROM <logs>\n"
    "        UNION ALL SELECT 'FUNCTION ' || id, proowner FROM <functions>\n"
    "      ) ours(object, holder)\n"
    "      WHERE holder <> keeper AND pg_has_role(holder, 'USAGE') AND pg_has_role(keeper, 'MEMBER'))";

/* The triggers would fail on every write, and so report a gap for each. */
static const char try_expression[] =
    "  step := current_setting('search_path');\n"
    "  PERFORM set_config('search_path', 'pg_catalog, pg_temp', true);\n"
    "  EXECUTE <trial>;\n"
    "  PERFORM set_config('search_path', step, true);\n";

/* A grant changes the schema's version, which can be a gap for other logs. */
static const char grant_schema[] =
    "  IF NOT has_schema_privilege(<role name>, <granted schema name>, 'USAGE') THEN\n"
    "    GRANT USAGE ON SCHEMA <granted schema> TO <role>;\n"
    "  END IF;\n";

static const char grant_tables[] =
    "  GRANT SELECT ON <watched tables> TO <role>;\n"
    "  GRANT SELECT, INSERT, DELETE ON <changes>, <marks>, <pruned> TO <role>;\n";

/* Each turn mends one trouble and touches nothing that is sound, since that would be a gap for the
 * other guards. The lock waits out transactions that wrote while nothing was recorded, so that the
 * scan after the gap sees their rows. Altering a function to what it is makes a gap of a right that
 * was lost and is given back. A new log's first mark, whose snapshot has seen nothing, says
 * that the log has dropped nothing. */
static const char install[] =
    "DO $keyweir$\n"
    "DECLARE\n"
    "  guarded regclass := format('%I.%I', <schema name>, <table name>);\n"
    "  keeper regrole := (SELECT relowner FROM pg_class WHERE oid = guarded);\n"
    "  first_time boolean;\n"
    "  trouble text;\n"
    "  tried text[] := '{}';\n"
    "  step text;\n"
    "  member record;\n"
    "BEGIN\n"
    "  PERFORM pg_advisory_xact_lock(<lock>);\n"
    "  first_time := to_regclass(<changes name>) IS NULL;\n"
    "<try expression>"
    "  LOOP\n"
    "    trouble := coalesce(<problem>,\n"
    "      CASE WHEN <outdated> THEN 'its tables are outdated' END,\n"
    "      CASE WHEN EXISTS <misowned> THEN 'its owner has changed' END);\n"
    "    EXIT WHEN trouble IS NULL;\n"
    "    IF trouble = ANY (tried) OR trouble NOT LIKE 'its %' THEN\n"
    "      RAISE 'keyweir cannot record changes of %: %', guarded, trouble;\n"
    "    END IF;\n"
    "    tried := tried || trouble;\n"
    "    LOCK TABLE <watched tables> IN SHARE ROW EXCLUSIVE MODE;\n"
    "<create tables><upgrade tables><repair watches>"
    "    FOR step IN <misowned> LOOP\n"
    "      EXECUTE format('ALTER %s OWNER TO %s', step, keeper);\n"
    "    END LOOP;\n"
    "    IF trouble LIKE 'its triggers run as %' THEN\n"
    "      EXECUTE format('GRANT ALL ON %s TO %s', <changes name>, keeper);\n"
    "      ALTER FUNCTION <schema>.<feed>_note SECURITY DEFINER;\n"
    "    END IF;\n"
    "  END LOOP;\n"
    "<grants>"
    "  IF first_time THEN\n"
    "    DELETE FROM <marks>;\n"
    "    DELETE FROM <pruned>;\n"
    "    INSERT INTO <marks> VALUES ('-infinity',\n"
    "      " KW_PG_HALF("<shape of any value>") "\n"
    "      || " KW_PG_HALF(KW_PG_RUN) ",\n"
    "      0, '3:3:');\n"
    "  END IF;\n"
    "END $keyweir$;\n";

static const char uninstall[] =
    "DO $keyweir$\n"
    "DECLARE\n"
    "  name text;\n"
    "BEGIN\n"
    "  PERFORM pg_advisory_xact_lock(<lock>);\n"
    "  FOR name IN SELECT id FROM <functions> ORDER BY id::text LIKE '%note()' LOOP\n"
    "    EXECUTE format('DROP FUNCTION %s CASCADE', name);\n"
    "  END LOOP;\n"
    "  DROP TABLE IF EXISTS <changes>, <marks>, <pruned>;\n"
    "END $keyweir$";
// clang-format on

static void define_grants(kw_sql_words *words, const kw_pg_log *log) {
    kw_sql_verbatim(words, "grants", "");
    if (log->table.grant_to == NULL) {
        return;
    }
    kw_sql_identifier(words, "role", log->table.grant_to);
    kw_sql_literal(words, "role name", log->table.grant_to);
    for (size_t i = 0; i < log->watch_count; i++) {
        const char *schema = i > 0 ? log->watches[i].dependency->schema : log->table.schema;
        if (schema != NULL) {
            kw_sql_identifier(words, "granted schema", schema);
            kw_sql_literal(words, "granted schema name", schema);
            kw_sql_expand(words, "grant", grant_schema);
            kw_sql_expand(words, "grants", "<grants><grant>");
        }
    }
    kw_sql_expand(words, "grant", grant_tables);
    kw_sql_expand(words, "grants", "<grants><grant>");
}

static const char *write_install(kw_sql_words *words, const kw_pg_log *log) {
    const char *expression = log->table.options.key_expression;
    if (expression != NULL) {
        kw_sql_literal(words, "trial",
                       kw_sql_format(words, NULL, "SELECT (%s\n) FROM %s LIMIT 0", expression,
                                     log->table.quoted));
    }
    kw_sql_expand(words, "try expression", expression != NULL ? try_expression : "");
    kw_sql_expand(words, "create tables", create_tables);
    kw_sql_expand(words, "upgrade tables", upgrade_tables);
    kw_sql_expand(words, "functions", functions);
    kw_sql_expand(words, "misowned", misowned);
    define_grants(words, log);
    return kw_sql_expand(words, NULL, install);
}

static const char *write_uninstall(kw_sql_words *words, const kw_pg_log *log) {
    (void)log;
    kw_sql_expand(words, "functions", functions);
    return kw_sql_expand(words, NULL, uninstall);
}

typedef const char *ddl_writer(kw_sql_words *words, const kw_pg_log *log);

/* With several tables to lock, a long wait could end in a deadlock that the application loses. So
 * each try then gives up before the server looks for one. */
static kw_status run_ddl(const kw_pg_log *log, ddl_writer *write, kw_pg_connection *connection,
                         kw_duration patience, kw_instant deadline, kw_error *error) {
    const kw_instant give_up = kw_now() + patience;
    const kw_duration wait = log->watch_count > 1 ? KW_PG_REPAIR_PATIENCE : patience;
    kw_sql_words words = kw_sql_words_within(&log->table.words);
    const kw_pg_query queries[] = {
        {.sql = "SELECT set_config('lock_timeout', $1, true), set_config('jit', 'off', true)",
         .count = 1,
         .parameters = {kw_sql_format(&words, NULL, "%" PRId64, wait / KW_MILLISECONDS(1))}},
        {.sql = write(&words, log)}};
    kw_status status = kw_sql_words_check(&words, error);
    for (bool again = status == KW_OK; again;) {
        status = kw_pg_transact(connection, KW_PG_WRITE, queries, 2, deadline, error);
        again = kw_pg_failed_with(connection, "55P03") && kw_now() < give_up;
    }
    kw_sql_words_free(&words);
    return status;
}

kw_status kw_pg_install(const kw_pg_log *log, kw_pg_connection *connection, kw_duration patience,
                        kw_instant deadline, kw_error *error) {
    return run_ddl(log, write_install, connection, patience, deadline, error);
}

static kw_status open_and_run(const kw_postgres_options *options, ddl_writer *write,
                              kw_error *error) {
    kw_pg_log log = {0};
    kw_pg_connection connection = {0};
    kw_status status = kw_pg_log_open(&log, options, false, &connection, error);
    if (status == KW_OK) {
        status = run_ddl(&log, write, &connection, KW_PG_INSTALL_PATIENCE,
                         kw_now() + KW_PG_SETUP_TIMEOUT, error);
    }
    kw_pg_disconnect(&connection);
    kw_sql_words_free(&log.table.words);
    return status;
}

kw_status kw_postgres_feed_install(const kw_postgres_options *options, kw_error *error) {
    return open_and_run(options, write_install, error);
}

kw_status kw_postgres_feed_uninstall(const kw_postgres_options *options, kw_error *error) {
    return open_and_run(options, write_uninstall, error);
}

kw_status kw_postgres_feed_sql(char **sql, const kw_postgres_options *options, kw_error *error) {
    if (kw_sql_need((void *)sql, __func__, "sql", error) != KW_OK) {
        return KW_ERR_INVALID;
    }
    *sql = NULL;
    kw_pg_log log = {0};
    kw_pg_connection connection = {0};
    kw_status status = kw_pg_log_open(&log, options, true, &connection, error);
    if (status == KW_OK) {
        const char *text = write_install(&log.table.words, &log);
        *sql = log.table.words.failed ? NULL : strdup(text);
        status = *sql != NULL ? KW_OK : kw_sql_out_of_memory(error);
    }
    kw_pg_disconnect(&connection);
    kw_sql_words_free(&log.table.words);
    return status;
}
