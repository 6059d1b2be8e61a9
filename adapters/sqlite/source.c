#include "common/pool.h"
#include "connection.h"
#include "scan.h"
#include "spelling.h"

#include <stdlib.h>

typedef struct sqlite_source {
    kw_sqlite_speller speller; /* first, so that the source's context is also a speller */
    kw_source interface;
    kw_sqlite_table table;
    kw_pool *pool;
    char *load_sql;
    char *identity;
} sqlite_source;

/* The connection opens its file at its first read. */
static kw_status new_connection(void *context, kw_instant deadline, void **made, kw_error *error) {
    (void)deadline;
    sqlite_source *source = context;
    kw_sqlite_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        return kw_sql_out_of_memory(error);
    }
    connection->table = &source->table;
    connection->expected = &source->speller.equality;
    *made = connection;
    return KW_OK;
}

static void free_connection(void *context, void *connection) {
    (void)context;
    kw_sqlite_disconnect(connection);
    free(connection);
}

static int bind_key(const sqlite_source *source, sqlite3_stmt *statement, const kw_load *load) {
    if (source->interface.key_kind == KW_KEY_INT64) {
        return sqlite3_bind_int64(statement, 1, load->integer);
    }
    const void *key = load->key.length > 0 ? load->key.data : ""; /* NULL would bind a NULL */
    switch (source->table.options.binding) {
    case KW_SQLITE_BIND_INTEGER: return sqlite3_bind_int64(statement, 1, strtoll(key, NULL, 10));
    case KW_SQLITE_BIND_BLOB:
        return sqlite3_bind_blob64(statement, 1, key, load->key.length, SQLITE_STATIC);
    default:
        return sqlite3_bind_text64(statement, 1, key, load->key.length, SQLITE_STATIC, SQLITE_UTF8);
    }
}

static kw_status load_row(const sqlite_source *source, kw_sqlite_connection *connection,
                          kw_load *load, kw_error *error) {
    sqlite3_stmt *statement;
    kw_status status = kw_sqlite_prepare(connection, source->load_sql, &statement, error);
    if (status != KW_OK) {
        return status;
    }
    int code = bind_key(source, statement, load);
    status = code == SQLITE_OK ? kw_sqlite_step(connection, statement, error)
                               : kw_sqlite_fail(connection, code, error);
    if (status != KW_OK) {
        return status;
    }
    kw_bytes value;
    bool kept = kw_sqlite_bytes_of_value(sqlite3_column_value(statement, 0), &value) == KW_OK &&
                load->found(load, value.data, value.length) == KW_OK;
    return kept ? KW_OK : kw_sql_out_of_memory(error);
}

/* Loads them all from one snapshot. Returns a failure, or else the answer for the last. */
static kw_status load_rows(sqlite_source *source, kw_load *const *loads, size_t count,
                           kw_error *error) {
    void *connection;
    kw_status status = kw_pool_take(source->pool, loads[0]->deadline, &connection, error);
    if (status != KW_OK) {
        return status;
    }
    kw_sqlite_set_deadline(connection, loads[0]->deadline);
    status = kw_sqlite_begin_read(connection, error);
    for (size_t i = 0; i < count && status >= 0; i++) {
        status = load_row(source, connection, loads[i], error);
    }
    kw_sqlite_end_read(connection, status);
    kw_pool_give(source->pool, connection, true);
    return status;
}

static kw_status load_one(void *context, kw_load *load, kw_error *error) {
    return load_rows(context, &load, 1, error);
}

static kw_status load_many(void *context, kw_load *const *loads, size_t count, kw_error *error) {
    kw_status status = count > 0 ? load_rows(context, loads, count, error) : KW_OK;
    return status == KW_ABSENT ? KW_OK : status;
}

static kw_status count_keys(void *context, kw_scan *scan, uint64_t *keys, kw_error *error) {
    sqlite_source *source = context;
    return kw_sqlite_scan(&source->table, &source->speller, scan, keys, error);
}

static kw_status scan_keys(void *context, kw_scan *scan, kw_error *error) {
    return count_keys(context, scan, NULL, error);
}

static kw_status spell_as_told(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    const kw_sqlite_options *options = &((sqlite_source *)context)->table.options;
    return options->spell(options->spell_context, key, scratch, canonical);
}

static void close_source(void *context) {
    sqlite_source *source = context;
    kw_pool_close(source->pool);
    kw_sqlite_speller_clear(&source->speller);
    kw_sqlite_table_clear(&source->table);
    sqlite3_free(source->load_sql);
    sqlite3_free(source->identity);
    free(source);
}

/* The line breaks end any comment in the caller's SQL. */
static kw_status check_load_sql(sqlite_source *source, kw_sqlite_connection *connection,
                                kw_error *error) {
    const kw_sqlite_table *table = &source->table;
    source->load_sql =
        sqlite3_mprintf("SELECT (%s\n) FROM \"%w\" WHERE \"%w\" = :keyweir_key AND (%s\n)",
                        table->value != NULL ? table->value : "NULL", table->name, table->key,
                        table->condition != NULL ? table->condition : "1");
    if (source->load_sql == NULL) {
        return kw_sql_out_of_memory(error);
    }
    sqlite3_stmt *statement;
    kw_status status = kw_sqlite_prepare(connection, source->load_sql, &statement, error);
    if (status == KW_ERR_IO) {
        return kw_fail(error, KW_ERR_INVALID, "SQLite %s: value_expression or row_condition: %s",
                       table->path, sqlite3_errmsg(connection->db));
    }
    if (status == KW_OK &&
        (sqlite3_bind_parameter_count(statement) != 1 || sqlite3_column_count(statement) != 1)) {
        return kw_fail(error, KW_ERR_INVALID,
                       "SQLite %s: value_expression and row_condition must each be one expression, "
                       "with no parameters",
                       table->path);
    }
    return status;
}

static kw_status read_schema(sqlite_source *source, kw_error *error) {
    kw_sqlite_connection connection = {.table = &source->table};
    kw_sqlite_set_deadline(&connection, kw_now() + KW_SQLITE_PATIENCE);
    kw_status status = kw_sqlite_begin_read(&connection, error);
    if (status == KW_OK) {
        status = check_load_sql(source, &connection, error);
    }
    kw_sqlite_disconnect(&connection);
    if (status != KW_OK) {
        return status;
    }
    return kw_sqlite_speller_init(&source->speller, connection.column.equality,
                                  source->table.options.binding, error);
}

/* The condition decides which keys a scan lists, and SQLite's version how a long real is spelled.
 */
static char *make_identity(const kw_sqlite_table *table, kw_sqlite_equality equality) {
    bool versioned = equality.numbers == KW_SQLITE_MIXED_NUMBERS;
    return sqlite3_mprintf("sqlite %Q %Q %Q where %Q spelling %d.%d.%d.%d.%d.%d", table->path,
                           table->name, table->key, table->condition, table->options.spell != NULL,
                           table->options.binding, equality.numbers, equality.collation,
                           equality.utf16, versioned ? sqlite3_libversion_number() : 0);
}

static kw_key_kind choose_key_kind(const kw_sqlite_options *options, kw_sqlite_equality equality) {
    if (options->spell != NULL || equality.numbers != KW_SQLITE_NO_NUMBERS ||
        equality.collation != KW_SQLITE_BINARY || equality.utf16) {
        return KW_KEY_CUSTOM;
    }
    return options->binding == KW_SQLITE_BIND_INTEGER ? KW_KEY_INT64 : KW_KEY_BYTES;
}

static kw_status set_up(sqlite_source *source, kw_error *error) {
    const kw_sqlite_options *options = &source->table.options;
    kw_status status = read_schema(source, error);
    if (status != KW_OK) {
        return status;
    }
    source->identity = make_identity(&source->table, source->speller.equality);
    if (source->identity == NULL) {
        return kw_sql_out_of_memory(error);
    }
    kw_key_kind kind = choose_key_kind(options, source->speller.equality);
    kw_spell_fn *spell = options->spell != NULL ? spell_as_told : kw_sqlite_spell;
    bool has_values = source->table.value != NULL;
    source->interface = (kw_source){.size = sizeof(kw_source),
                                    .context = source,
                                    .key_kind = kind,
                                    .spell = kind == KW_KEY_CUSTOM ? spell : NULL,
                                    .identity = source->identity,
                                    .load = has_values ? load_one : NULL,
                                    .load_many = has_values ? load_many : NULL,
                                    .scan = scan_keys,
                                    .count = count_keys,
                                    .close = close_source};
    kw_pool_settings settings = {.name = "SQLite",
                                 .max_connections = options->max_connections,
                                 .max_idle = options->max_idle,
                                 .max_wait = options->max_wait,
                                 .context = source,
                                 .connect = new_connection,
                                 .disconnect = free_connection};
    return kw_pool_open(&source->pool, &settings, error);
}

kw_status kw_sqlite_source_open(kw_source **source, const kw_sqlite_options *options,
                                kw_error *error) {
    if (source == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_sqlite_source_open: source is NULL");
    }
    *source = NULL;
    sqlite_source *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return kw_sql_out_of_memory(error);
    }
    kw_status status = kw_sqlite_table_init(&made->table, options, error);
    if (status == KW_OK) {
        status = set_up(made, error);
    }
    if (status != KW_OK) {
        close_source(made);
        return status;
    }
    *source = &made->interface;
    return KW_OK;
}
