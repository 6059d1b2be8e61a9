/* The source: opening it, and loading rows on pooled connections. */
#include "scan.h"

#include "common/pool.h"

#include <stdlib.h>
#include <string.h>

enum { LOAD_ONE = 1, LOAD_MANY, READ_KEY }; /* slots */
enum { BYTEA_OID = 17 };

typedef struct postgres_source {
    kw_source source;
    kw_pg_table table;
    kw_pg_column column;
    kw_pg_scanner scanner;
    kw_pool *pool;
    const char *load_one_sql;
    const char *load_many_sql;
    const char *read_key_sql;
} postgres_source;

static kw_status connect_pooled(void *context, kw_instant deadline, void **pooled,
                                kw_error *error) {
    const postgres_source *self = context;
    kw_pg_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        return kw_sql_out_of_memory(error);
    }
    kw_pg_column column;
    const kw_status status =
        kw_pg_reconnect(&column, &self->column, &self->table, connection, deadline, error);
    if (status != KW_OK) {
        free(connection);
        return status;
    }
    *pooled = connection;
    return KW_OK;
}

static void disconnect_pooled(void *context, void *connection) {
    (void)context;
    kw_pg_disconnect(connection);
    free(connection);
}

/* A connection that died while idle, or whose statements predate a change of the value's type, says
 * nothing about a new one, so the query gets a second try. `bad_data` tells of a value that the
 * server could not read or convert. */
static kw_status run_pooled(const postgres_source *self, const kw_pg_query *query,
                            kw_instant deadline, PGresult **result, bool *bad_data,
                            kw_error *error) {
    *bad_data = false;
    for (bool first_try = true;; first_try = false) {
        void *pooled = NULL;
        kw_status status = kw_pool_take(self->pool, deadline, &pooled, error);
        if (status != KW_OK) {
            return status;
        }
        kw_pg_connection *connection = pooled;
        status = kw_pg_run(connection, query, deadline, result, error);
        *bad_data = kw_pg_failed_with(connection, KW_PG_BAD_DATA);
        const bool reusable = connection->pq != NULL && !kw_pg_failed_with(connection, "0A000");
        kw_pool_give(self->pool, connection, reusable);
        if (reusable || status != KW_ERR_IO || !first_try) {
            return status;
        }
        kw_pool_drop_idle(self->pool);
    }
}

static kw_status hand_over(kw_load *load, const PGresult *result, int row, kw_error *error) {
    kw_bytes value = kw_pg_bytes(result, row, 0);
    unsigned char *decoded = NULL;
    if (PQftype(result, 0) == BYTEA_OID) {
        value.data = decoded = PQunescapeBytea(value.data, &value.length);
    }
    const kw_status status =
        value.data == NULL ? KW_ERR_MEMORY : load->found(load, value.data, value.length);
    PQfreemem(decoded);
    return status == KW_ERR_MEMORY ? kw_sql_out_of_memory(error) : status;
}

/* The server would read such a key only as far as the NUL, and no text of its own holds one. */
static bool holds_nul(const kw_load *load) {
    return strlen(load->key.data) != load->key.length;
}

static kw_status load_one(void *context, kw_load *load, kw_error *error) {
    const postgres_source *self = context;
    if (holds_nul(load)) {
        return KW_ABSENT;
    }
    kw_pg_query query = {self->load_one_sql, LOAD_ONE, 1, {load->key.data}};
    PGresult *result = NULL;
    bool bad_data = false;
    kw_status status = run_pooled(self, &query, load->deadline, &result, &bad_data, error);
    if (bad_data) {
        /* No row has a key that the server cannot read, but the fault may lie in the row. */
        query.sql = self->read_key_sql;
        query.slot = READ_KEY;
        run_pooled(self, &query, load->deadline, NULL, &bad_data, NULL);
        return bad_data ? KW_ABSENT : status;
    }
    if (status == KW_OK) {
        status = PQntuples(result) == 0 ? KW_ABSENT : hand_over(load, result, 0, error);
    }
    PQclear(result);
    return status;
}

/* The keys as an array literal, for the caller to free. */
static char *array_of(kw_load *const *loads, size_t count) {
    size_t room = sizeof "{}";
    for (size_t i = 0; i < count; i++) {
        room += 2 * loads[i]->key.length + sizeof "\"\",";
    }
    char *array = malloc(room);
    if (array == NULL) {
        return NULL;
    }
    char *end = stpcpy(array, "{");
    for (size_t i = 0; i < count; i++) {
        end = stpcpy(end, i == 0 ? "" : ",");
        if (holds_nul(loads[i])) {
            end = stpcpy(end, "NULL");
            continue;
        }
        *end++ = '"';
        for (const char *byte = loads[i]->key.data; *byte != '\0'; byte++) {
            if (*byte == '"' || *byte == '\\') {
                *end++ = '\\';
            }
            *end++ = *byte;
        }
        *end++ = '"';
    }
    memcpy(end, "}", sizeof "}");
    return array;
}

static kw_status hand_over_rows(kw_load *const *loads, size_t count, const PGresult *result,
                                kw_error *error) {
    kw_status status = KW_OK;
    for (int row = 0; status == KW_OK && row < PQntuples(result); row++) {
        const size_t index = strtoul(PQgetvalue(result, row, 1), NULL, 10) - 1;
        status = index < count ? hand_over(loads[index], result, row, error)
                               : kw_fail(error, KW_ERR_CORRUPT,
                                         "PostgreSQL sent a row that no key asked for");
    }
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the batch
static kw_status load_many(void *context, kw_load *const *loads, size_t count, kw_error *error) {
    const postgres_source *self = context;
    if (count <= 1) {
        const kw_status status = count == 0 ? KW_OK : load_one(context, loads[0], error);
        return status == KW_ABSENT ? KW_OK : status;
    }
    char *keys = array_of(loads, count);
    if (keys == NULL) {
        return kw_sql_out_of_memory(error);
    }
    const kw_pg_query query = {self->load_many_sql, LOAD_MANY, 1, {keys}};
    PGresult *result = NULL;
    bool bad_data = false;
    kw_status status = run_pooled(self, &query, loads[0]->deadline, &result, &bad_data, error);
    free(keys);
    if (bad_data) { /* one unreadable key fails the whole statement */
        const size_t half = count / 2;
        status = load_many(context, loads, half, error);
        return status == KW_OK ? load_many(context, loads + half, count - half, error) : status;
    }
    if (status == KW_OK) {
        status = hand_over_rows(loads, count, result, error);
    }
    PQclear(result);
    return status;
}

static kw_status scan_keys(void *context, kw_scan *scan, kw_error *error) {
    const postgres_source *self = context;
    return kw_pg_scan(&self->scanner, scan, error);
}

static kw_status count_keys(void *context, kw_scan *scan, uint64_t *keys, kw_error *error) {
    const postgres_source *self = context;
    return kw_pg_count(&self->scanner, scan, keys, error);
}

static kw_status spell_for_caller(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    const kw_postgres_options *options = &((const postgres_source *)context)->table.options;
    return options->spell(options->spell_context, key, scratch, canonical);
}

static void close_source(void *context) {
    postgres_source *self = context;
    kw_pool_close(self->pool);
    kw_sql_words_free(&self->table.words);
    free(self);
}

static kw_status write_sql(postgres_source *self, kw_error *error) {
    const kw_postgres_options *options = &self->table.options;
    kw_sql_words *words = &self->table.words;
    kw_sql_verbatim(words, "type", self->column.type);
    kw_sql_verbatim(words, "value", options->value_expression ? options->value_expression : "''");
    kw_sql_verbatim(words, "condition", options->row_condition ? options->row_condition : "true");
    /* The line breaks end any comment in the caller's SQL. */
    kw_sql_expand(words, "value by key",
                  "SELECT (<value>\n) FROM <table> WHERE (<condition>\n) AND <table>.<key> =");
    self->load_one_sql = kw_sql_expand(words, NULL, "<value by key> $1::<type> LIMIT 1");
    self->load_many_sql = kw_sql_expand(
        words, NULL,
        "SELECT keyweir_value, keyweir_place"
        " FROM unnest($1::text[]) WITH ORDINALITY keyweir_keys(keyweir_key, keyweir_place),"
        " LATERAL (<value by key> keyweir_key::<type> LIMIT 1) keyweir_row(keyweir_value)");
    self->read_key_sql = kw_sql_expand(words, NULL, "SELECT $1::<type> IS NULL");
    kw_pg_scanner_init(&self->scanner, &self->table, &self->column);

    kw_sql_verbatim(words, "database", self->column.database);
    kw_sql_verbatim(words, "rules", self->column.rules);
    kw_sql_verbatim(words, "speller", options->spell != NULL ? "custom" : "built-in");
    self->source.identity =
        kw_sql_expand(words, NULL, "postgres <database> <table>.<key> <rules> <speller>");
    return kw_sql_words_check(words, error);
}

static kw_status study_table(postgres_source *self, kw_instant deadline, kw_error *error) {
    kw_pg_connection connection = {0};
    kw_status status = kw_pg_connect(&connection, self->table.options.url, deadline, error);
    if (status == KW_OK) {
        status = kw_pg_table_locate(&self->table, &connection, deadline, error);
    }
    if (status == KW_OK) {
        status = kw_pg_describe(&self->column, &self->table, &connection, deadline, error);
    }
    kw_pg_disconnect(&connection);
    return status == KW_OK ? write_sql(self, error) : status;
}

/* A load of no key shows up mistakes in the caller's SQL, and leaves a connection ready. */
static kw_status open_pool(postgres_source *self, kw_instant deadline, kw_error *error) {
    const kw_postgres_options *options = &self->table.options;
    const kw_pool_settings settings = {.name = "PostgreSQL",
                                       .max_connections = options->max_connections,
                                       .max_idle = options->max_idle,
                                       .max_wait = options->max_wait,
                                       .context = self,
                                       .connect = connect_pooled,
                                       .disconnect = disconnect_pooled};
    const kw_status status = kw_pool_open(&self->pool, &settings, error);
    const kw_pg_query trial = {self->load_one_sql, LOAD_ONE, 1, {NULL}};
    bool bad_data = false;
    return status == KW_OK ? run_pooled(self, &trial, deadline, NULL, &bad_data, error) : status;
}

kw_status kw_postgres_source_open(kw_source **source, const kw_postgres_options *options,
                                  kw_error *error) {
    *source = NULL;
    postgres_source *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return kw_sql_out_of_memory(error);
    }
    self->source = (kw_source){.size = sizeof self->source,
                               .context = self,
                               .scan = scan_keys,
                               .count = count_keys,
                               .close = close_source};
    const kw_instant deadline = kw_now() + KW_PG_SETUP_TIMEOUT;
    kw_status status = kw_pg_table_init(&self->table, options, error);
    if (status == KW_OK) {
        status = study_table(self, deadline, error);
    }
    if (status == KW_OK) {
        status = open_pool(self, deadline, error);
    }
    if (status != KW_OK) {
        close_source(self);
        return status;
    }
    if (self->table.options.value_expression != NULL) {
        self->source.load = load_one;
        self->source.load_many = load_many;
    }
    self->source.key_kind = self->column.key_kind;
    self->source.spell = self->table.options.spell != NULL ? spell_for_caller : self->column.spell;
    *source = &self->source;
    return KW_OK;
}
