#include "mapping.h"

#include "common/decimal.h"

#include <unistr.h>

enum { VALUES_IN_A_QUERY = 250, MOST_KEYS = 200000, MYSQL_CANNOT_CONVERT = 3988 };

/* A string takes the type and the collation of the column that it is compared with. */
static const char *select_for(kw_sql_words *words, const kw_my_watched *watched, kw_bytes value) {
    kw_bytes parts[KW_MAX_KEY_COLUMNS] = {value};
    if (watched->column_count > 1 && !kw_key_split(value, parts, watched->column_count)) {
        return NULL;
    }
    const char *literals[KW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < watched->column_count; i++) {
        const bool is_text =
            parts[i].length == 0 || u8_check(parts[i].data, parts[i].length) == NULL;
        literals[i] = kw_my_hex(words, NULL, is_text ? "_utf8mb4 " : "_binary ", parts[i]);
    }
    return kw_sql_format(words, NULL, "* FROM (%s) keyweir_keys",
                         kw_sql_mapping(words, NULL, watched->query, literals,
                                        watched->column_count, "<column text>"));
}

static kw_status deliver_keys(MYSQL_RES *keys, size_t parts, kw_poll *poll, kw_error *error) {
    kw_status status = KW_OK;
    for (MYSQL_ROW row; status == KW_OK && (row = mysql_fetch_row(keys)) != NULL;) {
        kw_sql_words joined = {.dialect = KW_SQL_MYSQL};
        const kw_bytes key = kw_my_row_key(&joined, keys, row, parts);
        status = key.data != NULL ? poll->changed(poll, key.data, key.length, KW_CHANGE_WRITE)
                                  : kw_sql_words_check(&joined, error);
        kw_sql_words_free(&joined);
    }
    return status;
}

static kw_status check_shape(const kw_my_log *log, const kw_my_watched *watched, MYSQL_RES *keys,
                             kw_error *error) {
    const size_t parts = log->table.options.key_parts;
    return mysql_num_fields(keys) == parts
               ? KW_OK
               : kw_fail(error, KW_ERR_INVALID,
                         "the query of the dependency %s gives %u columns, and the key has %zu",
                         watched->quoted, mysql_num_fields(keys), parts);
}

static kw_status map_some(const kw_my_log *log, const kw_my_watched *watched,
                          const kw_bytes *values, size_t count, kw_poll *poll, bool *everything,
                          kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&log->table.words);
    const char *selects[VALUES_IN_A_QUERY] = {NULL};
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        selects[used] = select_for(&words, watched, values[i]);
        used += selects[used] != NULL;
    }
    kw_my_join(&words, "selects", selects, used, "\nUNION ALL SELECT ");
    kw_sql_format(&words, "most", "%d", MOST_KEYS);
    const kw_my_query query = {"<SELECT> <selects> LIMIT <most>" KW_MY_STILL_PRIMARY,
                               poll->deadline, NULL};
    kw_my_reply reply = {0};
    kw_status status =
        used > 0 ? kw_my_ask_words(log->table.database, KW_MY_POLLS, &words, &query, &reply, error)
                 : KW_OK;
    /* A value that its column's character set lacks would fail every later poll too. */
    if (reply.code == ER_CANT_AGGREGATE_2COLLATIONS || reply.code == MYSQL_CANNOT_CONVERT ||
        (reply.count > 0 && mysql_num_rows(reply.results[0]) == MOST_KEYS)) {
        *everything = true;
        status = KW_OK;
    } else if (reply.count > 0) {
        status = check_shape(log, watched, reply.results[0], error);
        if (status == KW_OK) {
            status = deliver_keys(reply.results[0], log->table.options.key_parts, poll, error);
        }
    }
    kw_my_reply_free(&reply);
    kw_sql_words_free(&words);
    return status;
}

kw_status kw_my_map(const kw_my_log *log, const kw_my_watched *watched, const kw_bytes *values,
                    size_t count, kw_poll *poll, bool *everything, kw_error *error) {
    kw_status status = KW_OK;
    for (size_t done = 0; status == KW_OK && !*everything && done < count;
         done += VALUES_IN_A_QUERY) {
        const size_t some = count - done < VALUES_IN_A_QUERY ? count - done : VALUES_IN_A_QUERY;
        status = map_some(log, watched, values + done, some, poll, everything, error);
    }
    return status;
}

kw_status kw_my_mapping_check(const kw_my_log *log, kw_instant deadline, kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&log->table.words);
    const kw_my_query query = {"<SELECT> * FROM (<query>) keyweir_keys LIMIT 0", deadline, NULL};
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < log->watched_count; i++) {
        const kw_my_watched *watched = &log->watched[i];
        if (watched->query != NULL) {
            kw_sql_mapping(&words, "query", watched->query, watched->columns, watched->column_count,
                           "NULL");
            kw_my_reply reply;
            status =
                kw_my_ask_words(log->table.database, KW_MY_POLLS, &words, &query, &reply, error);
            status = status == KW_OK ? check_shape(log, watched, reply.results[0], error) : status;
            kw_my_reply_free(&reply);
        }
    }
    kw_sql_words_free(&words);
    return status;
}
