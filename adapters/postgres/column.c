#include "column.h"

#include "spelling.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_SERVER_WITH_HEX_INTEGERS = 160000 };

enum { KIND, SECURED, TYPE, COLLATION, ENCODING, ONE_TO_ONE, INDEXED, DATABASE };

/* All integer columns compare with a bigint, so widening one changes nothing here. Conversion from
 * UTF-8 to another multibyte encoding maps some distinct characters to one. */
static const char describe_sql[] =
    "SELECT c.relkind, row_security_active(c.oid),"
    " (WITH RECURSIVE types(id, depth) AS (SELECT a.atttypid, 0 UNION ALL"
    "    SELECT typbasetype, depth + 1 FROM types JOIN pg_type ON oid = id WHERE typtype = 'd')"
    "  SELECT CASE WHEN id IN ('int2'::regtype, 'int4'::regtype) THEN 'bigint'"
    "    WHEN id = 'varchar'::regtype THEN 'text' ELSE format_type(id, -1) END"
    "  FROM types ORDER BY depth DESC LIMIT 1),"
    " (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),"
    " getdatabaseencoding(), getdatabaseencoding() = 'UTF8' OR"
    "   pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1,"
    " (c.relkind = 'p' OR NOT c.relhassubclass) AND EXISTS (SELECT FROM pg_index"
    "   JOIN pg_opclass o ON o.oid = indclass[0] JOIN pg_am m ON m.oid = opcmethod"
    "   WHERE indrelid = c.oid AND indkey[0] = a.attnum AND indcollation[0] = a.attcollation"
    "     AND indisvalid AND indpred IS NULL AND opcdefault AND amname = 'btree'),"
    " (pg_control_system()).system_identifier || '/' || current_database()"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = $3 AND a.attnum > 0"
    " WHERE n.nspname = $1 AND c.relname = $2";

static const char *field(const PGresult *row, int which) {
    return PQgetvalue(row, 0, which);
}

static kw_status check_table(const kw_pg_table *table, const PGresult *row, kw_error *error) {
    if (PQntuples(row) == 0) {
        return kw_fail(error, KW_ERR_INVALID, "there is no table %s", table->quoted);
    }
    if (strchr("rpvm", field(row, KIND)[0]) == NULL) {
        return kw_fail(error, KW_ERR_UNSUPPORTED, "%s is not a local table or view", table->quoted);
    }
    if (PQgetisnull(row, 0, TYPE)) {
        return kw_fail(error, KW_ERR_INVALID, "%s has no column \"%s\"", table->quoted,
                       table->options.key_column);
    }
    if (kw_pg_is_true(row, 0, SECURED)) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "row-level security on %s could hide keys from this role: connect as one "
                       "that bypasses it",
                       table->quoted);
    }
    return KW_OK;
}

/* Returns NULL, or what stands in the way of a built-in spelling. */
static const char *choose_spelling(kw_pg_column *column, const PGresult *row, int server_version) {
    column->key_kind = KW_KEY_CUSTOM;
    if (strcmp(column->type, "bigint") == 0) {
        if (server_version < FIRST_SERVER_WITH_HEX_INTEGERS) {
            column->key_kind = KW_KEY_INT64;
        } else {
            column->spell = kw_pg_spell_integer;
        }
    } else if (strcmp(column->type, "uuid") == 0) {
        column->spell = kw_pg_spell_uuid;
    } else if (strcmp(column->type, "text") != 0) {
        return "type";
    } else if (!PQgetisnull(row, 0, COLLATION)) {
        return "nondeterministic collation";
    } else if (!kw_pg_is_true(row, 0, ONE_TO_ONE)) {
        return "encoding";
    } else if (strcmp(field(row, ENCODING), "SQL_ASCII") == 0) {
        column->key_kind = KW_KEY_BYTES;
    } else {
        column->spell = kw_pg_spell_text;
    }
    return NULL;
}

static kw_status read_column(kw_pg_column *column, const kw_pg_table *table, const PGresult *row,
                             int server_version, kw_error *error) {
    *column = (kw_pg_column){0};
    (void)snprintf(column->type, sizeof column->type, "%s", field(row, TYPE));
    (void)snprintf(column->database, sizeof column->database, "%s", field(row, DATABASE));
    (void)snprintf(column->rules, sizeof column->rules, "%s%s%s", field(row, TYPE),
                   PQgetisnull(row, 0, COLLATION) ? "" : " COLLATE ", field(row, COLLATION));
    const char *obstacle = choose_spelling(column, row, server_version);
    column->pageable = obstacle == NULL && kw_pg_is_true(row, 0, INDEXED);
    if (table->options.spell != NULL) {
        column->key_kind = KW_KEY_CUSTOM;
        column->spell = table->options.spell;
    } else if (obstacle != NULL) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "keyweir cannot tell which keys are equal in column \"%s\" of %s (%s, in "
                       "%s), because of its %s: supply `spell`",
                       table->options.key_column, table->quoted, column->rules,
                       field(row, ENCODING), obstacle);
    }
    return KW_OK;
}

kw_status kw_pg_describe(kw_pg_column *column, const kw_pg_table *table,
                         kw_pg_connection *connection, kw_instant deadline, kw_error *error) {
    const kw_postgres_options *options = &table->options;
    const kw_pg_query query = {
        .sql = describe_sql,
        .count = 3,
        .parameters = {options->schema, options->table, options->key_column}};
    PGresult *row = NULL;
    kw_status status = kw_pg_run(connection, &query, deadline, &row, error);
    if (status == KW_OK) {
        status = check_table(table, row, error);
    }
    if (status == KW_OK) {
        status = read_column(column, table, row, PQserverVersion(connection->pq), error);
    }
    PQclear(row);
    return status;
}

kw_status kw_pg_reconnect(kw_pg_column *column, const kw_pg_column *known, const kw_pg_table *table,
                          kw_pg_connection *connection, kw_instant deadline, kw_error *error) {
    kw_status status = kw_pg_connect(connection, table->options.url, deadline, error);
    if (status == KW_OK) {
        status = kw_pg_describe(column, table, connection, deadline, error);
    }
    if (status == KW_OK && strcmp(column->rules, known->rules) != 0) {
        status = kw_fail(error, KW_ERR_UNSUPPORTED,
                         "the key column of %s changed from %s to %s: open the source again",
                         table->quoted, known->rules, column->rules);
    }
    if (status != KW_OK) {
        kw_pg_disconnect(connection);
    }
    return status;
}
