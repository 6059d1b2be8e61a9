#include "table.h"

#include <string.h>

static kw_status find_schema(kw_my_table *table, kw_error *error) {
    kw_my_url *url = kw_sql_allocate(&table->words, sizeof *url);
    if (url == NULL) {
        return kw_sql_out_of_memory(error);
    }
    const kw_status status = table->url != NULL ? kw_my_url_parse(url, table->url, error) : KW_OK;
    table->schema = url->database;
    if (status == KW_OK && url->database[0] == '\0') {
        return kw_fail(error, KW_ERR_INVALID,
                       "kw_mysql_options names no database: end the url with /NAME, or set schema");
    }
    return status;
}

kw_status kw_my_table_open(kw_my_table *table, const kw_mysql_options *options, kw_error *error) {
    kw_sql_words *words = &table->words;
    words->dialect = KW_SQL_MYSQL;
    kw_mysql_options given;
    kw_status status = kw_options_copy(&given, sizeof given, options, "kw_mysql_options", error);
    if (status != KW_OK) {
        return status;
    }
    table->options = KW_SQL_OPTIONS_OF(&given);
    table->url = kw_sql_optional(words, given.url);
    table->schema = kw_sql_optional(words, given.schema);
    table->grant_to = kw_sql_optional(words, given.grant_to);
    status = kw_sql_options_settle(&table->options, words, "kw_mysql_options", error);
    if (status == KW_OK && table->schema == NULL) {
        status = find_schema(table, error);
    }
    if (status != KW_OK) {
        return status;
    }
    const kw_sql_options *ours = &table->options;
    kw_sql_literal(words, "schema name", table->schema);
    kw_sql_literal(words, "table name", ours->table);
    kw_sql_identifier(words, "schema", table->schema);
    kw_sql_identifier(words, "bare table", ours->table);
    table->quoted = kw_sql_expand(words, "table", "<schema>.<bare table>");
    /* The line breaks end any comment in the caller's SQL. */
    kw_sql_format(words, "value", "(%s\n)", ours->value_expression ? ours->value_expression : "''");
    kw_sql_format(words, "condition", "(%s\n)", ours->row_condition ? ours->row_condition : "TRUE");
    return kw_sql_words_check(words, error);
}

kw_status kw_my_table_connect(kw_my_table *table, kw_error *error) {
    return table->url == NULL
               ? kw_fail(error, KW_ERR_INVALID, "kw_mysql_options.url is not set")
               : kw_my_database_open(&table->database, table->url, &table->options, error);
}

void kw_my_table_close(kw_my_table *table) {
    kw_my_database_close(table->database);
    kw_sql_words_free(&table->words);
}

const char *kw_my_table_identity(kw_my_table *table, const char *server) {
    return kw_sql_format(&table->words, NULL, "%s on MySQL %s", table->quoted, server);
}

/* Gives a name to text that `words` already owns. */
static const char *named(kw_sql_words *words, const char *name, const char *text) {
    return text == NULL ? "" : name == NULL ? text : kw_sql_verbatim(words, name, text);
}

const char *kw_my_hex(kw_sql_words *words, const char *name, const char *prefix, kw_bytes bytes) {
    char *text = kw_sql_allocate(words, strlen(prefix) + 2 * bytes.length + sizeof "X''");
    if (text != NULL) {
        char *digits = stpcpy(stpcpy(text, prefix), "X'");
        digits[mysql_hex_string(digits, bytes.length > 0 ? bytes.data : "", bytes.length)] = '\'';
    }
    return named(words, name, text);
}

const char *kw_my_join(kw_sql_words *words, const char *name, const char *const *texts,
                       size_t count, const char *separator) {
    size_t length = 1;
    for (size_t i = 0; !words->failed && i < count; i++) {
        length += strlen(texts[i]) + strlen(separator);
    }
    char *text = kw_sql_allocate(words, length);
    char *end = text;
    for (size_t i = 0; text != NULL && i < count; i++) {
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), texts[i]);
    }
    return named(words, name, text);
}

kw_bytes kw_my_row_key(kw_sql_words *words, MYSQL_RES *result, char *const *row, size_t count) {
    const unsigned long *lengths = mysql_fetch_lengths(result);
    kw_bytes parts[KW_MAX_KEY_COLUMNS] = {{NULL, 0}};
    for (size_t i = 0; i < count; i++) {
        if (row[i] == NULL) {
            return (kw_bytes){NULL, 0};
        }
        parts[i] = (kw_bytes){row[i], lengths[i]};
    }
    if (count == 1) {
        return parts[0];
    }
    const size_t length = kw_key_join(NULL, 0, parts, count);
    void *key = kw_sql_allocate(words, length);
    return (kw_bytes){key, key != NULL ? kw_key_join(key, length, parts, count) : 0};
}
