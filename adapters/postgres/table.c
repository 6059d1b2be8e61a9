#include "table.h"

#include <string.h>

enum { MAX_NAME_BYTES = 63 };

static kw_status check_name(const char *name, const char *field, kw_error *error) {
    if (name == NULL || name[0] == '\0') {
        return kw_fail(error, KW_ERR_INVALID, "kw_postgres_options.%s needs a name", field);
    }
    /* The feed's SQL holds names inside dollar quotes, whose tags all begin so. */
    if (strlen(name) > MAX_NAME_BYTES || strstr(name, "$keyweir") != NULL) {
        return kw_fail(error, KW_ERR_INVALID,
                       "kw_postgres_options.%s is over 63 bytes long or holds \"$keyweir\"", field);
    }
    return KW_OK;
}

static void keep(kw_pg_table *table, const char **text) {
    if (*text != NULL) {
        *text = kw_sql_verbatim(&table->words, NULL, *text);
    }
}

kw_status kw_pg_table_init(kw_pg_table *table, const kw_postgres_options *options,
                           kw_error *error) {
    kw_postgres_options *ours = &table->options;
    kw_status status = kw_options_copy(ours, sizeof *ours, options, "kw_postgres_options", error);
    if (status == KW_OK) {
        status = check_name(ours->table, "table", error);
    }
    if (status == KW_OK) {
        status = check_name(ours->key_column, "key_column", error);
    }
    if (status != KW_OK) {
        return status;
    }
    if (ours->retention < 0 || ours->max_wait < 0) {
        return kw_fail(error, KW_ERR_INVALID, "kw_postgres_options.%s is negative",
                       ours->retention < 0 ? "retention" : "max_wait");
    }
    if (ours->retention == 0) {
        ours->retention = KW_MINUTES(60);
    }
    keep(table, &ours->url);
    keep(table, &ours->schema);
    keep(table, &ours->table);
    keep(table, &ours->key_column);
    keep(table, &ours->value_expression);
    keep(table, &ours->row_condition);
    return kw_sql_words_check(&table->words, error);
}

static kw_status find_schema(kw_pg_table *table, kw_pg_connection *connection, kw_instant deadline,
                             kw_error *error) {
    const kw_pg_query query = {
        .sql = "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
               " WHERE c.oid = to_regclass(quote_ident($1))",
        .count = 1,
        .parameters = {table->options.table}};
    PGresult *result = NULL;
    kw_status status = kw_pg_run(connection, &query, deadline, &result, error);
    if (status == KW_OK && PQntuples(result) == 0) {
        status = kw_fail(error, KW_ERR_INVALID,
                         "there is no table \"%s\" on the search path; the name is case-sensitive, "
                         "and its schema goes in kw_postgres_options.schema",
                         table->options.table);
    } else if (status == KW_OK) {
        table->options.schema = kw_sql_verbatim(&table->words, NULL, PQgetvalue(result, 0, 0));
        status = kw_sql_words_check(&table->words, error);
    }
    PQclear(result);
    return status;
}

kw_status kw_pg_table_locate(kw_pg_table *table, kw_pg_connection *connection, kw_instant deadline,
                             kw_error *error) {
    const kw_postgres_options *options = &table->options;
    kw_status status =
        options->schema == NULL ? find_schema(table, connection, deadline, error) : KW_OK;
    if (status == KW_OK) {
        status = check_name(options->schema, "schema", error);
    }
    if (status != KW_OK) {
        return status;
    }
    kw_sql_words *words = &table->words;
    kw_sql_literal(words, "schema name", options->schema);
    kw_sql_literal(words, "table name", options->table);
    kw_sql_literal(words, "key name", options->key_column);
    kw_sql_identifier(words, "schema", options->schema);
    kw_sql_identifier(words, "bare table", options->table);
    kw_sql_identifier(words, "key", options->key_column);
    table->quoted = kw_sql_expand(words, "table", "<schema>.<bare table>");
    return kw_sql_words_check(words, error);
}
