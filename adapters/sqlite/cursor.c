#include "cursor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD ":%016" PRIx64

/* Format 1 has another digit in its prefix, and ends after four fields. */
enum { PREFIX_LENGTH = 7, FIELD_LENGTH = 17, FIRST_LENGTH = PREFIX_LENGTH + 4 * FIELD_LENGTH };

void kw_sqlite_cursor_write(const kw_sqlite_cursor *cursor, char *text) {
    snprintf(text, KW_SQLITE_CURSOR_LENGTH + 1, "sqlite2" FIELD FIELD FIELD FIELD FIELD FIELD,
             (uint64_t)cursor->seq, (uint64_t)cursor->tag, (uint64_t)cursor->version,
             (uint64_t)cursor->inode, (uint64_t)cursor->shape, (uint64_t)cursor->schema);
}

static int64_t read_field(const char *text, size_t index) {
    return (int64_t)strtoull(text + PREFIX_LENGTH + FIELD_LENGTH * index + 1, NULL, 16);
}

int kw_sqlite_cursor_parse(kw_sqlite_cursor *cursor, kw_bytes text) {
    char copy[KW_SQLITE_CURSOR_LENGTH + 1] = "";
    if (text.length != KW_SQLITE_CURSOR_LENGTH && text.length != FIRST_LENGTH) {
        return 0;
    }
    const int format = text.length == FIRST_LENGTH ? 1 : 2;
    memcpy(copy, text.data, text.length);
    *cursor = (kw_sqlite_cursor){read_field(copy, 0), read_field(copy, 1), read_field(copy, 2),
                                 read_field(copy, 3), read_field(copy, 4), read_field(copy, 5)};
    kw_sqlite_cursor_write(cursor, copy);
    copy[PREFIX_LENGTH - 1] = (char)('0' + format);
    return memcmp(copy, text.data, text.length) == 0 ? format : 0;
}
