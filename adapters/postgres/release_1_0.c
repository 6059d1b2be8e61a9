#include "release_1_0.h"

// clang-format off
static const char body[] =
    "$keyweir_body$\n"
    "  DECLARE\n"
    "    old_key text;\n"
    "    new_key text;\n"
    "  BEGIN\n"
    "    BEGIN\n"
    "      old_key := OLD.<column>::text;\n"
    "      new_key := NEW.<column>::text;\n"
    "    EXCEPTION\n"
    "      WHEN datatype_mismatch THEN\n"
    "        EXECUTE format('SELECT ($1).%1$I::text, ($2).%1$I::text', <column name>)\n"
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
    "  END $keyweir_body$";

#define LIFE_WITH(key_version)                                                                     \
    "left(encode(sha256(convert_to(<run> || string_agg("                                           \
    "  concat_ws(':', id, relfilenode, link, y.xmin, " key_version ", t.oid, t.xmin, p.xmin),"     \
    "  ' ' ORDER BY id), 'UTF8')), 'hex'), 32)"

/* That release also takes the version of a column of the log that has the key's name, as `id` has.
 * The upgrade changes it. Before, it was that of the transaction that created the log. */
static const char life[] =
    "(WITH RECURSIVE tree(id, link) AS ("
    "    SELECT c.oid, NULL::xid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    "    WHERE nspname = <schema name> AND relname IN (<table name>, <log names>)"
    "    UNION ALL"
    "    SELECT inhrelid, i.xmin FROM tree JOIN pg_inherits i ON inhparent = id)"
    " SELECT " LIFE_WITH("a.xmin") " || ' ' ||"
    "   " LIFE_WITH("CASE WHEN relname IN (<log names>) AND attnum > 0 THEN y.xmin ELSE a.xmin END")
    " FROM tree JOIN pg_class c ON c.oid = id"
    " LEFT JOIN pg_type y ON y.oid = reltype"
    " LEFT JOIN pg_attribute a ON attrelid = id AND attname = <column name> AND attnum > 0"
    " LEFT JOIN pg_trigger t ON tgrelid = id AND tgname = '<feed>'"
    " LEFT JOIN pg_proc p ON p.oid = tgfoid)";
// clang-format on

static void define(kw_sql_words *words, const char *name, const kw_sql_options *options,
                   const char *pattern) {
    if (options != NULL && options->key_column_count == 1 && options->key_expression == NULL) {
        kw_sql_list(words, name, options->key_columns, 1, pattern, "");
    } else {
        kw_sql_verbatim(words, name, "NULL");
    }
}

void kw_pg_define_body_of_1_0(kw_sql_words *words, const kw_sql_options *options) {
    define(words, "body of 1.0", options, body);
}

void kw_pg_define_lives_of_1_0(kw_sql_words *words, const kw_sql_options *options) {
    define(words, "lives of 1.0", options->depends_on_count == 0 ? options : NULL, life);
}
