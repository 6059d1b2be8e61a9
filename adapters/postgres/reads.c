#include "reads.h"

// clang-format off
/* Follows each key column down through views. No catalog says where a view's column comes from, but
 * the view's parse tree does. Its subqueries have columns too, so an origin counts only if all
 * those of that name and number agree. The result has one row, if all parts lie in one table. */
enum { ORIGIN_ID, ORIGIN_SCHEMA, ORIGIN_TABLE, ORIGIN_KEY };
static const char origin_sql[] =
    "WITH RECURSIVE path(place, id, number) AS ("
    "    SELECT place, attrelid, attnum::int"
    "    FROM (VALUES <wanted>) wanted(place, name)"
    "    JOIN pg_attribute ON attrelid = to_regclass($1) AND attname = name"
    "  UNION"
    "    SELECT place, origin.* FROM path"
    "    JOIN pg_attribute ON attrelid = id AND attnum = number"
    "    JOIN pg_rewrite ON ev_class = id AND ev_type = '1',"
    "    LATERAL ("
    "      SELECT min(m[2])::oid, min(m[3])::int"
    "      FROM regexp_matches(ev_action::text, ':resno ' || number || ' :resname ([^ ]+)"
           " :ressortgroupref [0-9]+ :resorigtbl ([0-9]+) :resorigcol ([0-9]+)', 'g') m"
    "      WHERE m[1] = attname"
    "      HAVING count(DISTINCT m) = 1) origin)"
    " SELECT id, nspname, relname, string_agg(attname, ',' ORDER BY place)"
    " FROM path"
    " JOIN pg_class c ON c.oid = id AND relkind IN ('r', 'p')"
    " JOIN pg_namespace n ON n.oid = relnamespace"
    " JOIN pg_attribute ON attrelid = id AND attnum = number"
    " GROUP BY id, nspname, relname"
    " HAVING count(*) = <wanted count>";

/* Planning a query locks every table that it reads, also through views and simple SQL functions.
 * $1 is the table that holds the key. If that is not known, one table may be taken for it. */
static const char undeclared_sql[] =
    "WITH locked AS ("
    "  SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation')"
    " SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY relname)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE c.oid IN (TABLE locked) AND relkind IN ('r', 'p', 'm', 'f')"
    "   AND nspname <> 'pg_catalog' AND c.oid IS DISTINCT FROM $1::oid"
    "   AND (nspname, relname) NOT IN (<declared>)"
    "   AND NOT EXISTS ("
    "     SELECT FROM pg_inherits WHERE inhrelid = c.oid AND inhparent IN (TABLE locked))"
    " HAVING count(*) > ($1 IS NULL)::int";
// clang-format on

static void define_rows(kw_pg_table *table) {
    const kw_sql_options *options = &table->options;
    kw_sql_words *words = &table->words;
    /* The line breaks end any comment in the caller's SQL. */
    kw_sql_format(words, "value", "(%s\n)",
                  options->value_expression != NULL ? options->value_expression : "''");
    kw_sql_format(words, "rows", "FROM %s WHERE (%s\n)", table->quoted,
                  options->row_condition != NULL ? options->row_condition : "true");
}

/* The caller clears `row`. */
static kw_status find_origin(kw_pg_reads *reads, kw_pg_table *table, kw_pg_connection *connection,
                             kw_instant deadline, PGresult **row, kw_error *error) {
    const kw_sql_options *options = &table->options;
    kw_sql_words *words = &table->words;
    kw_sql_list(words, "wanted", options->key_columns, options->key_column_count,
                "(<n>, <column name>)", ", ");
    kw_sql_format(words, "wanted count", "%zu", options->key_column_count);
    const kw_pg_query query = {.sql = kw_sql_expand(words, NULL, origin_sql),
                               .count = 1,
                               .parameters = {table->quoted},
                               .result = row};
    kw_status status = kw_sql_words_check(words, error);
    if (status == KW_OK) {
        status = kw_pg_read(connection, &query, deadline, error);
    }
    if (status == KW_OK && PQntuples(*row) == 1) {
        reads->table = kw_pg_table_label(table, PQgetvalue(*row, 0, ORIGIN_SCHEMA),
                                         PQgetvalue(*row, 0, ORIGIN_TABLE));
        reads->key = options->key_expression != NULL
                         ? options->key_name
                         : kw_sql_verbatim(words, NULL, PQgetvalue(*row, 0, ORIGIN_KEY));
    }
    return status;
}

/* It is planned, and gives no rows. */
static kw_pg_query trial_of(kw_sql_words *words, const kw_dependency *dependency) {
    return (kw_pg_query){
        .sql = kw_sql_format(words, NULL, "SELECT * FROM (%s\n) mapped LIMIT 0", dependency->query),
        .count = (int)dependency->column_count};
}

kw_status kw_pg_check_mappings(kw_pg_table *table, kw_pg_connection *connection,
                               kw_instant deadline, kw_error *error) {
    const kw_sql_options *options = &table->options;
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < options->depends_on_count; i++) {
        if (options->depends_on[i].query == NULL) {
            continue;
        }
        PGresult *result = NULL;
        kw_pg_query trial = trial_of(&table->words, &options->depends_on[i]);
        trial.result = &result;
        status = kw_sql_words_check(&table->words, error);
        if (status == KW_OK) {
            status = kw_pg_read(connection, &trial, deadline, error);
        }
        if (status == KW_OK && (size_t)PQnfields(result) != options->key_parts) {
            status = kw_fail(error, KW_ERR_INVALID,
                             "the query of depends_on[%zu] gives %d columns, and the key has %zu",
                             i, PQnfields(result), options->key_parts);
        }
        PQclear(result);
    }
    return status;
}

static kw_status find_undeclared(kw_pg_reads *reads, kw_pg_table *table, const char *origin,
                                 kw_pg_connection *connection, kw_instant deadline,
                                 kw_error *error) {
    const kw_sql_options *options = &table->options;
    kw_sql_words *words = &table->words;
    kw_pg_query queries[KW_MAX_DEPENDENCIES + 2] = {
        {.sql = kw_sql_expand(words, NULL, "SELECT <value> <rows> LIMIT 0")}};
    size_t count = 1;
    kw_sql_verbatim(words, "declared", "('', '')");
    for (size_t i = 0; i < options->depends_on_count; i++) {
        const kw_dependency *other = &options->depends_on[i];
        kw_sql_literal(words, "its schema", other->schema != NULL ? other->schema : table->schema);
        kw_sql_literal(words, "its name", other->table);
        kw_sql_expand(words, "declared", "<declared>, (<its schema>, <its name>)");
        if (other->query != NULL) {
            queries[count++] = trial_of(words, other);
        }
    }
    PGresult *row = NULL;
    queries[count++] = (kw_pg_query){.sql = kw_sql_expand(words, NULL, undeclared_sql),
                                     .count = 1,
                                     .parameters = {origin},
                                     .result = &row};
    kw_status status = kw_sql_words_check(words, error);
    if (status == KW_OK) {
        status = kw_pg_transact(connection, KW_PG_READ, queries, count, deadline, error);
    }
    if (PQntuples(row) == 1) {
        reads->undeclared = kw_sql_verbatim(words, NULL, PQgetvalue(row, 0, 0));
    }
    PQclear(row);
    return status;
}

kw_status kw_pg_reads_find(kw_pg_reads *reads, kw_pg_table *table, kw_pg_connection *connection,
                           kw_instant deadline, kw_error *error) {
    *reads = (kw_pg_reads){0};
    define_rows(table);
    PGresult *origin = NULL;
    kw_status status = find_origin(reads, table, connection, deadline, &origin, error);
    if (status == KW_OK) {
        const char *id = reads->table != NULL ? PQgetvalue(origin, 0, ORIGIN_ID) : NULL;
        status = find_undeclared(reads, table, id, connection, deadline, error);
    }
    PQclear(origin);
    return status == KW_OK ? kw_sql_words_check(&table->words, error) : status;
}
