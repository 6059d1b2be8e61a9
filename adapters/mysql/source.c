/* The source: opening it, and loading rows. Keys go into the SQL as literals, since a prepared
 * statement could not carry each call's deadline to the server. */
#include "scan.h"
#include "undeclared.h"

#include <string.h>

enum { KEYS_IN_A_QUERY = 500 };

// clang-format off
static const char load_one_sql[] =
    "<SELECT> 0, <value> FROM <table>\n"
    "WHERE <keys> AND <condition>\n"
    "LIMIT 1" KW_MY_STILL_PRIMARY;

/* The server says which key found each row, so no spelling of ours has to agree with its own. */
static const char load_many_sql[] =
    "<SELECT> keyweir_place, <value>\n"
    "FROM (<keys>) keyweir_keys\n"
    "STRAIGHT_JOIN <table> ON <same key>\n"
    "WHERE <condition>" KW_MY_STILL_PRIMARY;
// clang-format on

typedef struct mysql_source {
    kw_source source;
    kw_my_table table;
    kw_my_key key;
} mysql_source;

/* The key as a condition or, with its `place` in a batch, as a row. NULL if no row can have it. */
static const char *key_as_sql(const kw_my_key *key, kw_sql_words *words, kw_bytes bytes,
                              const size_t *place) {
    kw_bytes parts[KW_MAX_KEY_COLUMNS] = {bytes};
    if (key->count > 1 && !kw_key_split(bytes, parts, key->count)) {
        return NULL;
    }
    const char *sql =
        place != NULL ? kw_sql_format(words, NULL, "SELECT %zu AS keyweir_place", *place) : "TRUE";
    for (size_t i = 0; i < key->count; i++) {
        const char *value = kw_my_key_literal(&key->parts[i], words, parts[i]);
        if (value == NULL) {
            return NULL;
        }
        sql = place != NULL
                  ? kw_sql_format(words, NULL, "%s, %s AS keyweir_%zu", sql, value, i)
                  : kw_sql_format(words, NULL, "%s AND %s = %s", sql, key->parts[i].sql, value);
    }
    return sql;
}

/* Returns KW_ABSENT if there are no rows. Of several rows with one key, the first counts. */
static kw_status hand_over(kw_load *const *loads, size_t count, MYSQL_RES *rows, kw_error *error) {
    bool found[KEYS_IN_A_QUERY] = {false};
    kw_status status = KW_OK;
    for (MYSQL_ROW row; status == KW_OK && (row = mysql_fetch_row(rows)) != NULL;) {
        const uint64_t place = kw_my_number(row[0]);
        if (place >= count) {
            return kw_fail(error, KW_ERR_CORRUPT, "MySQL sent a row that no key asked for");
        }
        if (!found[place]) {
            found[place] = true;
            status = loads[place]->found(loads[place], row[1] != NULL ? row[1] : "",
                                         mysql_fetch_lengths(rows)[1]);
        }
    }
    return status == KW_ERR_MEMORY     ? kw_sql_out_of_memory(error)
           : mysql_num_rows(rows) == 0 ? KW_ABSENT
                                       : status;
}

static kw_status load_some(const mysql_source *self, kw_load *const *loads, size_t count,
                           kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&self->table.words);
    const char *keys[KEYS_IN_A_QUERY] = {NULL};
    size_t possible = 0;
    for (size_t i = 0; i < count; i++) {
        keys[possible] = key_as_sql(&self->key, &words, loads[i]->key, count > 1 ? &i : NULL);
        possible += keys[possible] != NULL;
    }
    kw_my_join(&words, "keys", keys, possible, " UNION ALL ");
    const kw_my_query query = {count > 1 ? load_many_sql : load_one_sql, loads[0]->deadline, NULL};
    kw_my_reply reply = {0};
    kw_status status = possible == 0 ? KW_ABSENT
                                     : kw_my_ask_words(self->table.database, KW_MY_LOADS, &words,
                                                       &query, &reply, error);
    if (status == KW_OK) {
        status = hand_over(loads, count, reply.results[0], error);
    }
    kw_my_reply_free(&reply);
    kw_sql_words_free(&words);
    return status;
}

static kw_status load_one(void *context, kw_load *load, kw_error *error) {
    return load_some(context, &load, 1, error);
}

static kw_status load_many(void *context, kw_load *const *loads, size_t count, kw_error *error) {
    kw_status status = KW_OK;
    for (size_t done = 0; status >= KW_OK && done < count; done += KEYS_IN_A_QUERY) {
        const size_t left = count - done;
        status = load_some(context, loads + done, left < KEYS_IN_A_QUERY ? left : KEYS_IN_A_QUERY,
                           error);
    }
    return status == KW_ABSENT ? KW_OK : status;
}

static kw_status scan_keys(void *context, kw_scan *scan, kw_error *error) {
    const mysql_source *self = context;
    return kw_my_scan(&self->table, &self->key, scan, error);
}

static kw_status count_keys(void *context, kw_scan *scan, uint64_t *keys, kw_error *error) {
    return kw_my_count(&((const mysql_source *)context)->table, scan, keys, error);
}

static kw_status spell_key(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    const mysql_source *self = context;
    const kw_sql_options *options = &self->table.options;
    const kw_sql_key_parts *parts = &self->key.spellers;
    if (options->spell != NULL) {
        return options->spell(options->spell_context, key, scratch, canonical);
    }
    return parts->count > 1 ? kw_sql_spell_parts(parts, key, scratch, canonical)
                            : parts->part[0].spell(parts->part[0].context, key, scratch, canonical);
}

static void close_source(void *context) {
    mysql_source *self = context;
    kw_my_key_close(&self->key);
    kw_my_table_close(&self->table);
    free(self);
}

static void choose_spelling(mysql_source *self) {
    static const kw_key_kind built_in[KW_MY_OTHER + 1] = {[KW_MY_INTEGER] = KW_KEY_INT64,
                                                          [KW_MY_UINT64] = KW_KEY_UINT64,
                                                          [KW_MY_BINARY] = KW_KEY_BYTES};
    const kw_key_kind kind = built_in[self->key.parts[0].type];
    const bool is_custom = kind == 0 || self->key.count > 1 || self->table.options.spell != NULL;
    self->source.key_kind = is_custom ? KW_KEY_CUSTOM : kind;
    self->source.spell = is_custom ? spell_key : NULL;
}

/* Which keys are unsure, and so missing from a filter, also depends on the columns' lengths. */
static void name_source(mysql_source *self) {
    kw_my_table *table = &self->table;
    const kw_my_key *key = &self->key;
    const char *name = kw_my_table_identity(table, key->server);
    const char *identity =
        kw_sql_format(&table->words, NULL, "%s by %s as %s, %s", name, table->options.key_name,
                      key->rules, table->options.spell != NULL ? "custom" : "built-in");
    for (size_t i = 0; i < key->count; i++) {
        const kw_my_text_rules *text = &key->parts[i].text;
        if (text->collation != NULL) {
            identity =
                kw_sql_format(&table->words, NULL, "%s, %zu%s%s", identity, text->most_characters,
                              text->is_char ? " fixed" : "", text->doubt != NULL ? " unsure" : "");
        }
    }
    self->source.identity = identity;
    self->source.table = key->is_view ? NULL : name;
    self->source.key = key->is_view ? NULL : table->options.key_name;
}

/* A load of no key shows up mistakes in the caller's SQL, and leaves a connection ready. */
static kw_status prepare_loads(mysql_source *self, kw_error *error) {
    kw_my_table *table = &self->table;
    const char *same[KW_MAX_KEY_COLUMNS];
    bool joins_exactly = true;
    for (size_t i = 0; i < self->key.count; i++) {
        same[i] = kw_sql_format(&table->words, NULL, "%s = keyweir_%zu", self->key.parts[i].sql, i);
        joins_exactly &= self->key.parts[i].type != KW_MY_OTHER;
    }
    kw_my_join(&table->words, "same key", same, self->key.count, " AND ");
    if (table->options.value_expression != NULL) {
        self->source.load = load_one;
        self->source.load_many = joins_exactly ? load_many : NULL;
    }
    kw_sql_words words = kw_sql_words_within(&table->words);
    kw_sql_verbatim(&words, "keys", "FALSE");
    const kw_my_query trial = {load_one_sql, kw_now() + KW_MY_SETUP_TIME, NULL};
    const kw_status status =
        kw_my_ask_words(table->database, KW_MY_LOADS, &words, &trial, NULL, error);
    kw_sql_words_free(&words);
    return status;
}

static kw_status write_warning(mysql_source *self, kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&self->table.words);
    const char *slow = kw_my_key_slowness(&self->key, &words);
    const char *undeclared = NULL;
    const kw_status status = kw_my_find_undeclared(&undeclared, &self->table, &words, error);
    if (status == KW_OK && (slow != NULL || undeclared != NULL)) {
        self->source.warning = kw_sql_format(
            &self->table.words, NULL, "%s%s%s", slow != NULL ? slow : "",
            slow != NULL && undeclared != NULL ? " " : "", undeclared != NULL ? undeclared : "");
    }
    kw_sql_words_free(&words);
    return status == KW_OK ? kw_sql_words_check(&self->table.words, error) : status;
}

static kw_status open_source(mysql_source *self, const kw_mysql_options *options, kw_error *error) {
    kw_my_table *table = &self->table;
    kw_status status = kw_my_table_open(table, options, error);
    if (status == KW_OK) {
        status = kw_my_table_connect(table, error);
    }
    if (status == KW_OK) {
        const kw_my_query how = {.deadline = kw_now() + KW_MY_SETUP_TIME};
        status = kw_my_key_describe(&self->key, table, &table->words, &how, error);
    }
    if (status == KW_OK) {
        status = kw_my_key_prepare(&self->key, table, error);
    }
    if (status == KW_OK) {
        choose_spelling(self);
        name_source(self);
        status = prepare_loads(self, error);
    }
    return status == KW_OK ? write_warning(self, error) : status;
}

kw_status kw_mysql_source_open(kw_source **source, const kw_mysql_options *options,
                               kw_error *error) {
    if (kw_sql_need(source, __func__, "source", error) != KW_OK) {
        return KW_ERR_INVALID;
    }
    *source = NULL;
    mysql_source *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return kw_sql_out_of_memory(error);
    }
    self->source = (kw_source){.size = sizeof self->source,
                               .context = self,
                               .scan = scan_keys,
                               .count = count_keys,
                               .close = close_source};
    const kw_status status = open_source(self, options, error);
    if (status != KW_OK) {
        close_source(self);
        return status;
    }
    *source = &self->source;
    return KW_OK;
}
