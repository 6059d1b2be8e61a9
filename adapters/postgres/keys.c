#include "keys.h"

#include <stdlib.h>
#include <string.h>

bool kw_pg_split(kw_bytes key, kw_bytes *parts, size_t count) {
    parts[0] = key;
    return (key.length == 0 || memchr(key.data, '\0', key.length) == NULL) &&
           (count == 1 || kw_key_split(key, parts, count));
}

bool kw_pg_bind(kw_pg_query *query, kw_sql_words *words, kw_bytes key, size_t count) {
    kw_bytes parts[KW_MAX_KEY_COLUMNS];
    if (!kw_pg_split(key, parts, count)) {
        return false;
    }
    query->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        char *copy = kw_sql_allocate(words, parts[i].length + 1);
        if (copy != NULL && parts[i].length > 0) {
            memcpy(copy, parts[i].data, parts[i].length);
        }
        query->parameters[i] = copy;
    }
    return true;
}

static char *put_quoted(char *end, kw_bytes text) {
    const char *bytes = text.data;
    *end++ = '"';
    for (size_t i = 0; i < text.length; i++) {
        if (bytes[i] == '"' || bytes[i] == '\\') {
            *end++ = '\\';
        }
        *end++ = bytes[i];
    }
    *end++ = '"';
    return end;
}

const char *kw_pg_array(kw_sql_words *words, const kw_bytes *keys, size_t count, size_t part,
                        size_t parts) {
    size_t room = sizeof "{}";
    for (size_t i = 0; i < count; i++) {
        room += 2 * keys[i].length + sizeof "NULL";
    }
    char *array = kw_sql_allocate(words, room);
    if (array == NULL) {
        return "";
    }
    char *end = stpcpy(array, "{");
    for (size_t i = 0; i < count; i++) {
        kw_bytes split[KW_MAX_KEY_COLUMNS];
        end = stpcpy(end, i == 0 ? "" : ",");
        end =
            kw_pg_split(keys[i], split, parts) ? put_quoted(end, split[part]) : stpcpy(end, "NULL");
    }
    *end = '}';
    return array;
}

void kw_pg_define_texts(kw_sql_words *words, const kw_pg_table *table, const char *const *columns,
                        size_t count) {
    kw_sql_list(words, "texts", columns, count, "<source>.<column>::text", ", ");
    kw_sql_list(words, "present", columns, count, "<source>.<column> IS NOT NULL", " AND ");
    kw_sql_expand(words, "text", "concat(<texts>)");
    kw_sql_expand(words, "readable", table->readable);
    kw_sql_expand(words, "whole", "<present> AND <readable>");
}

static kw_status each_joined_key(const PGresult *rows, kw_pg_key_fn *take, void *context,
                                 kw_error *error) {
    const size_t count = (size_t)PQnfields(rows);
    char *joined = NULL;
    size_t room = 0;
    kw_status status = KW_OK;
    for (int row = 0; status == KW_OK && row < PQntuples(rows); row++) {
        kw_bytes parts[KW_MAX_KEY_COLUMNS];
        for (size_t i = 0; i < count; i++) {
            parts[i] = kw_pg_bytes(rows, row, (int)i);
        }
        const size_t length = kw_key_join(joined, room, parts, count);
        if (length > room) {
            free(joined);
            room = 2 * length;
            joined = malloc(room);
            if (joined == NULL) {
                return kw_sql_out_of_memory(error);
            }
            kw_key_join(joined, room, parts, count);
        }
        status = take(context, (kw_bytes){joined, length});
    }
    free(joined);
    return status;
}

kw_status kw_pg_each_key(const PGresult *rows, kw_pg_key_fn *take, void *context, kw_error *error) {
    if (PQnfields(rows) > 1) {
        return each_joined_key(rows, take, context, error);
    }
    kw_status status = KW_OK;
    for (int row = 0; status == KW_OK && row < PQntuples(rows); row++) {
        status = take(context, kw_pg_bytes(rows, row, 0));
    }
    return status;
}
