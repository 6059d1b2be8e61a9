#include "change_log.h"

#include "cursor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
/* A migration of the key column must not fail the table's writers. A new type outdates the
 * session's cached plans, and a lost column is for the poll to report. */
static const char record_body[] =
    "\n  DECLARE\n"
    "    old_key text;\n"
    "    new_key text;\n"
    "  BEGIN\n"
    "    BEGIN\n"
    "      old_key := OLD.<key>::text;\n"
    "      new_key := NEW.<key>::text;\n"
    "    EXCEPTION\n"
    "      WHEN datatype_mismatch THEN\n"
    "        EXECUTE format('SELECT ($1).%1$I::text, ($2).%1$I::text', <key name>)\n"
    "          INTO old_key, new_key USING OLD, NEW;\n"
    "      WHEN undefined_column THEN\n"
    "        RETURN NULL;\n"
    "    END;\n"
    "    IF old_key IS NOT NULL AND old_key IS DISTINCT FROM new_key THEN\n"
    "      INSERT INTO <changes> (key, deleted) VALUES (old_key, true);\n"
    "    END IF;\n"
    "    IF new_key IS NOT NULL THEN\n"
    "      INSERT INTO <changes> (key, deleted) VALUES (new_key, false);\n"
    "    END IF;\n"
    "    RETURN NULL;\n"
    "  END ";

/* A trigger, so that pruning by hand is noticed too. Transaction numbers from the future came with
 * a dump of another cluster, and mean nothing here. */
static const char note_body[] =
    "\n  BEGIN\n"
    "    INSERT INTO <pruned> AS p (times, newest)\n"
    "      SELECT 1, max(xid) FROM gone HAVING count(*) > 0\n"
    "    ON CONFLICT (one) DO UPDATE SET times = p.times + 1, newest = greatest(excluded.newest,\n"
    "      CASE WHEN p.newest <= pg_snapshot_xmax(pg_current_snapshot()) THEN p.newest END);\n"
    "    RETURN NULL;\n"
    "  END ";

/* The table with its partitions and children, and the log's tables; each with its trigger. */
static const char members[] =
    "(WITH RECURSIVE tree(id, role, link) AS (\n"
    "      SELECT c.oid, coalesce(nullif(relname, <table name>), 'table'), NULL::xid\n"
    "      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace\n"
    "      WHERE nspname = <schema name> AND relname IN\n"
    "        (<table name>, '<feed>_changes', '<feed>_marks', '<feed>_pruned')\n"
    "      UNION ALL\n"
    "      SELECT inhrelid, role, i.xmin FROM tree JOIN pg_inherits i ON inhparent = id)\n"
    "    SELECT id, role, relkind, relispartition AND link IS NOT NULL AS cloned, attnum,\n"
    "      attgenerated, tgenabled, tgtype, tgqual, tgattr, prosrc, prosecdef,\n"
    "      concat_ws(':', id, relfilenode, link, y.xmin, a.xmin, t.oid, t.xmin, p.xmin) AS version\n"
    "    FROM tree JOIN pg_class c ON c.oid = id LEFT JOIN pg_type y ON y.oid = reltype\n"
    "    LEFT JOIN pg_attribute a ON attrelid = id AND attname = <key name> AND attnum > 0\n"
    "    LEFT JOIN pg_trigger t ON tgrelid = id AND tgname = '<feed>'\n"
    "    LEFT JOIN pg_proc p ON p.oid = tgfoid) members";

/* A catalog row's xmin changes with every update, such as disabling a trigger or enabling it again.
 * TRUNCATE and rewrites give a table a new file, and renaming it renames its row type. */
static const char shape[] =
    "(SELECT coalesce(string_agg(version, ' ' ORDER BY id), '') FROM <members>)";

/* The trigger types are row-level after insert, update or delete, and statement-level after delete.
 * White space does not count, because a migration file may have been saved with other line ends.
 * What install can repair begins with "its". */
static const char problem[] =
    "(SELECT CASE\n"
    "    WHEN count(*) FILTER (WHERE role = 'table') = 0 THEN 'there is no such table'\n"
    "    WHEN bool_or(relkind NOT IN ('r', 'p'))\n"
    "      THEN 'it is, or includes, a view or a foreign table'\n"
    "    WHEN bool_or(role = 'table' AND (attnum IS NULL OR attgenerated = 'v'))\n"
    "      THEN 'it has no such stored key column'\n"
    "    WHEN count(DISTINCT role) < 4 THEN 'its change log is not installed'\n"
    "    WHEN bool_or(role IN ('table', '<feed>_changes') AND (tgenabled = 'A' AND prosecdef\n"
    "        AND tgtype = CASE role WHEN 'table' THEN 29 ELSE 8 END\n"
    "        AND tgqual IS NULL AND tgattr::text = ''\n"
    "        AND regexp_replace(prosrc, '[[:space:]]', '', 'g') = regexp_replace(\n"
    "          CASE role WHEN 'table' THEN <record> ELSE <note> END, '[[:space:]]', '', 'g')\n"
    "      ) IS NOT TRUE) THEN 'its triggers are missing, disabled or altered'\n"
    "    END FROM <members>)";

static const char create_tables[] = "  CREATE TABLE IF NOT EXISTS <changes> (\n"
                                    "    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),\n"
                                    "    id bigint GENERATED ALWAYS AS IDENTITY (CACHE 64),\n"
                                    "    deleted boolean NOT NULL,\n"
                                    "    key text NOT NULL,\n"
                                    "    PRIMARY KEY (xid, id));\n"
                                    "  CREATE TABLE IF NOT EXISTS <marks> (\n"
                                    "    at timestamptz PRIMARY KEY,\n"
                                    "    life text NOT NULL,\n"
                                    "    prunings bigint NOT NULL,\n"
                                    "    seen pg_snapshot NOT NULL);\n"
                                    "  CREATE TABLE IF NOT EXISTS <pruned> (\n"
                                    "    one boolean PRIMARY KEY DEFAULT true CHECK (one),\n"
                                    "    times bigint NOT NULL,\n"
                                    "    newest xid8 NOT NULL);\n";

/* The functions run as the table's owner, so writers need no rights on the log, and an installer
 * with more rights lends none of them. Settings cost time on each row, so plain keys get none. */
static const char create_functions[] =
    "  CREATE OR REPLACE FUNCTION <schema>.<feed>_record() RETURNS trigger LANGUAGE plpgsql\n"
    "    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS <record>;\n"
    "  CREATE OR REPLACE FUNCTION <schema>.<feed>_note() RETURNS trigger LANGUAGE plpgsql\n"
    "    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS <note>;\n"
    "  IF (SELECT atttypid <> ALL ('{int2,int4,int8,text,varchar,uuid}'::regtype[])\n"
    "      FROM pg_attribute WHERE attrelid = guarded AND attname = <key name>) THEN\n"
    "    ALTER FUNCTION <schema>.<feed>_record()\n"
    "      " KW_PG_PLAIN_OUTPUT("\n      ") ";\n"
    "  END IF;\n"
    "  REVOKE ALL ON FUNCTION <schema>.<feed>_record, <schema>.<feed>_note FROM PUBLIC;\n"
    "  FOREACH item IN ARRAY ARRAY['TABLE %I.<feed>_changes', 'TABLE %I.<feed>_marks',\n"
    "    'TABLE %I.<feed>_pruned', 'FUNCTION %I.<feed>_record', 'FUNCTION %I.<feed>_note']\n"
    "  LOOP\n"
    "    EXECUTE format('ALTER ' || item || ' OWNER TO %s', <schema name>,\n"
    "      (SELECT relowner::regrole FROM pg_class WHERE oid = guarded));\n"
    "  END LOOP;\n";

/* Partitions get their parent's trigger by themselves; inheriting tables do not. ALWAYS makes a
 * trigger fire in the replica role too. */
static const char create_triggers[] =
    "  FOR item IN SELECT id::regclass FROM <members>\n"
    "    WHERE role = 'table' AND NOT cloned\n"
    "  LOOP\n"
    "    EXECUTE format('CREATE OR REPLACE TRIGGER <feed> AFTER INSERT OR UPDATE OR DELETE ON %s '\n"
    "      'FOR EACH ROW EXECUTE FUNCTION %I.<feed>_record()', item, <schema name>);\n"
    "    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER <feed>', item);\n"
    "  END LOOP;\n"
    "  CREATE OR REPLACE TRIGGER <feed> AFTER DELETE ON <changes>\n"
    "    REFERENCING OLD TABLE AS gone EXECUTE FUNCTION <schema>.<feed>_note();\n"
    "  ALTER TABLE <changes> ENABLE ALWAYS TRIGGER <feed>;\n";

/* The lock waits out transactions that wrote while nothing was recorded, so that the scan after the
 * gap sees their rows. A new log's first mark says that it has dropped nothing. */
static const char install[] =
    "DO $keyweir$\n"
    "DECLARE\n"
    "  guarded regclass := format('%I.%I', <schema name>, <table name>);\n"
    "  first_time boolean;\n"
    "  trouble text;\n"
    "  item text;\n"
    "BEGIN\n"
    "  PERFORM pg_advisory_xact_lock(<lock>);\n"
    "  first_time := to_regclass(format('%I.<feed>_changes', <schema name>)) IS NULL;\n"
    "  FOR repaired IN 0..1 LOOP\n"
    "  trouble := <problem>;\n"
    "  EXIT WHEN trouble IS NULL;\n"
    "  IF repaired = 1 OR trouble NOT LIKE 'its %' THEN\n"
    "    RAISE 'keyweir cannot record changes of %: %', guarded, trouble;\n"
    "  END IF;\n"
    "  LOCK TABLE <table> IN SHARE ROW EXCLUSIVE MODE;\n"
    "<create tables><create functions><create triggers>"
    "  END LOOP;\n"
    "  IF first_time THEN\n"
    "    DELETE FROM <marks>;\n"
    "    DELETE FROM <pruned>;\n"
    "    INSERT INTO <marks> VALUES ('-infinity', " KW_PG_LIFE(KW_PG_RUN) ",\n"
    "      0, '" KW_PG_NOTHING_SEEN "');\n"
    "  END IF;\n"
    "END $keyweir$;\n";

static const char uninstall[] =
    "DO $keyweir$ BEGIN"
    " PERFORM pg_advisory_xact_lock(<lock>);"
    " DROP FUNCTION IF EXISTS <schema>.<feed>_record, <schema>.<feed>_note CASCADE;"
    " DROP TABLE IF EXISTS <changes>, <marks>, <pruned>;"
    " END $keyweir$";
// clang-format on

/* A name that needs no quotes and leaves room for suffixes: part of the table's, and a hash. */
static void name_feed(kw_pg_table *table) {
    char text[160];
    const int length =
        snprintf(text, sizeof text, "%s.%s", table->options.table, table->options.key_column);
    const uint32_t hash = kw_pg_checksum(text, (size_t)length);
    const size_t plain = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    (void)snprintf(text, sizeof text, "keyweir_%.*s_%08" PRIx32, plain < 24 ? (int)plain : 24,
                   table->options.table, hash);
    kw_sql_verbatim(&table->words, "feed", text);
    (void)snprintf(text, sizeof text, "%" PRIu64, UINT64_C(0x6b770000) << 32 | hash);
    kw_sql_verbatim(&table->words, "lock", text);
}

static kw_status write_sql(kw_pg_log *log, kw_error *error) {
    kw_sql_words *words = &log->table.words;
    name_feed(&log->table);
    kw_sql_expand(words, "changes", "<schema>.<feed>_changes");
    kw_sql_expand(words, "marks", "<schema>.<feed>_marks");
    kw_sql_expand(words, "pruned", "<schema>.<feed>_pruned");
    kw_sql_expand(words, "record body", record_body);
    kw_sql_expand(words, "record", "$keyweir_body$<record body>$keyweir_body$");
    kw_sql_expand(words, "note body", note_body);
    kw_sql_expand(words, "note", "$keyweir_body$<note body>$keyweir_body$");
    kw_sql_expand(words, "members", members);
    kw_sql_expand(words, "shape", shape);
    kw_sql_expand(words, "problem", problem);
    kw_sql_expand(words, "create tables", create_tables);
    kw_sql_expand(words, "create functions", create_functions);
    kw_sql_expand(words, "create triggers", create_triggers);
    log->install_sql = kw_sql_expand(words, NULL, install);
    return kw_sql_words_check(words, error);
}

kw_status kw_pg_log_open(kw_pg_log *log, const kw_postgres_options *options, kw_error *error) {
    const kw_instant deadline = kw_now() + KW_PG_SETUP_TIMEOUT;
    kw_status status = kw_pg_table_init(&log->table, options, error);
    if (status == KW_OK && log->table.options.schema == NULL) {
        status = kw_pg_connect(&log->connection, log->table.options.url, deadline, error);
    }
    if (status == KW_OK) {
        status = kw_pg_table_locate(&log->table, &log->connection, deadline, error);
    }
    return status == KW_OK ? write_sql(log, error) : status;
}

void kw_pg_log_close(kw_pg_log *log) {
    kw_pg_disconnect(&log->connection);
    kw_sql_words_free(&log->table.words);
}

/* Writers queue behind DDL that waits for a lock, so it does not wait for long. */
static kw_status run_ddl(const kw_postgres_options *options, const char *pattern, kw_error *error) {
    kw_pg_log log = {0};
    kw_status status = kw_pg_log_open(&log, options, error);
    const char *sql = kw_sql_expand(&log.table.words, NULL, pattern);
    const kw_instant deadline = kw_now() + KW_PG_SETUP_TIMEOUT;
    if (status == KW_OK) {
        status = kw_sql_words_check(&log.table.words, error);
    }
    if (status == KW_OK && log.connection.pq == NULL) {
        status = kw_pg_connect(&log.connection, log.table.options.url, deadline, error);
    }
    if (status == KW_OK) {
        status = kw_pg_execute(&log.connection, "SET lock_timeout = '5s'", deadline, error);
    }
    if (status == KW_OK) {
        status = kw_pg_execute(&log.connection, sql, deadline, error);
    }
    kw_pg_log_close(&log);
    return status;
}

kw_status kw_postgres_feed_install(const kw_postgres_options *options, kw_error *error) {
    return run_ddl(options, install, error);
}

kw_status kw_postgres_feed_uninstall(const kw_postgres_options *options, kw_error *error) {
    return run_ddl(options, uninstall, error);
}

kw_status kw_postgres_feed_sql(char **sql, const kw_postgres_options *options, kw_error *error) {
    kw_pg_log log = {0};
    const kw_status status = kw_pg_log_open(&log, options, error);
    *sql = status == KW_OK ? strdup(log.install_sql) : NULL;
    kw_pg_log_close(&log);
    return status == KW_OK && *sql == NULL ? kw_sql_out_of_memory(error) : status;
}
