#include "cursor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "sqlite1"
#define FIELD ":%016" PRIx64

void kw_sqlite_cursor_write(const kw_sqlite_cursor *cursor, char *text) {
    snprintf(text, KW_SQLITE_CURSOR_LENGTH + 1, PREFIX FIELD FIELD FIELD FIELD,
             (uint64_t)cursor->seq, (uint64_t)cursor->tag, (uint64_t)cursor->schema,
             (uint64_t)cursor->inode);
}

static int64_t read_field(const char *text, size_t index) {
    return (int64_t)strtoull(text + sizeof PREFIX + 17 * index, NULL, 16);
}

bool kw_sqlite_cursor_parse(kw_sqlite_cursor *cursor, kw_bytes text) {
    char copy[KW_SQLITE_CURSOR_LENGTH + 1] = "";
    if (text.length != KW_SQLITE_CURSOR_LENGTH) {
        return false;
    }
    memcpy(copy, text.data, text.length);
    *cursor = (kw_sqlite_cursor){read_field(copy, 0), read_field(copy, 1), read_field(copy, 2),
                                 read_field(copy, 3)};
    kw_sqlite_cursor_write(cursor, copy);
    return memcmp(copy, text.data, text.length) == 0;
}
