#include "keys.h"

#include <stdlib.h>

kw_status kw_sqlite_keys_init(kw_sqlite_keys *keys, size_t parts, kw_error *error) {
    keys->parts.count = parts;
    kw_status status = KW_OK;
    for (size_t i = 0; i < parts && status == KW_OK; i++) {
        const kw_sqlite_binding binding = keys->rules.binding[i];
        kw_sqlite_equality equality = keys->rules.equality[i];
        if (binding == KW_SQLITE_BIND_INTEGER) {
            equality.numbers = KW_SQLITE_INTEGERS;
        }
        status = kw_sqlite_speller_init(&keys->spellers[i], equality, binding, error);
        keys->parts.part[i].spell = kw_sqlite_spell;
        keys->parts.part[i].context = &keys->spellers[i];
    }
    return status;
}

void kw_sqlite_keys_clear(kw_sqlite_keys *keys) {
    for (size_t i = 0; i < keys->parts.count; i++) {
        kw_sqlite_speller_clear(&keys->spellers[i]);
    }
}

kw_status kw_sqlite_spell_parts(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    return kw_sql_spell_parts(&((const kw_sqlite_keys *)context)->parts, key, scratch, canonical);
}

static int bind_part(sqlite3_stmt *statement, int index, kw_sqlite_binding binding, kw_bytes part) {
    const void *bytes = part.length > 0 ? part.data : ""; /* NULL would bind a NULL */
    if (binding == KW_SQLITE_BIND_TEXT) {
        return sqlite3_bind_text64(statement, index, bytes, part.length, SQLITE_STATIC,
                                   SQLITE_UTF8);
    }
    if (binding == KW_SQLITE_BIND_BLOB) {
        return sqlite3_bind_blob64(statement, index, bytes, part.length, SQLITE_STATIC);
    }
    char digits[KW_DECIMAL_BYTES] = "";
    memcpy(digits, bytes, part.length < sizeof digits ? part.length : sizeof digits - 1);
    /* It takes a minus too, and gives the bits of the negative number. */
    return sqlite3_bind_int64(statement, index, (int64_t)strtoull(digits, NULL, 10));
}

int kw_sqlite_bind_key(const kw_sqlite_keys *keys, sqlite3_stmt *statement, kw_bytes key) {
    kw_bytes parts[KW_MAX_KEY_COLUMNS];
    parts[0] = key;
    const size_t count = keys->parts.count;
    int code = count == 1 || kw_key_split(key, parts, count) ? SQLITE_OK : SQLITE_NOTFOUND;
    for (size_t i = 0; i < count && code == SQLITE_OK; i++) {
        code = bind_part(statement, (int)i + 1, keys->rules.binding[i], parts[i]);
    }
    return code;
}

kw_status kw_sqlite_key_of_values(kw_sqlite_keys *keys, sqlite3_value *const *values, size_t count,
                                  kw_sqlite_key_room *room, kw_bytes *key) {
    kw_bytes parts[KW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < count; i++) {
        const kw_status status =
            kw_sqlite_key_of_value(&keys->spellers[i], values[i], room->numbers[i], &parts[i]);
        if (status != KW_OK || count == 1) {
            *key = status == KW_OK ? parts[0] : (kw_bytes){0};
            return status;
        }
    }
    const size_t length = kw_key_join(room->joined, room->capacity, parts, count);
    if (length > room->capacity) {
        free(room->joined);
        room->joined = malloc(2 * length);
        room->capacity = room->joined != NULL ? 2 * length : 0;
        if (room->joined == NULL) {
            return KW_ERR_MEMORY;
        }
        kw_key_join(room->joined, room->capacity, parts, count);
    }
    *key = (kw_bytes){room->joined, length};
    return KW_OK;
}
