/* A cursor comes from a saved file. Only the text that the feed writes may be taken for one. */
#include "sqlite/cursor.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char text[KW_SQLITE_CURSOR_LENGTH + 1];
    kw_sqlite_cursor cursor;
    if (kw_sqlite_cursor_parse(&cursor, (kw_bytes){data, size})) {
        kw_sqlite_cursor_write(&cursor, text);
        assert(strlen(text) == size && memcmp(text, data, size) == 0);
    }
    if (size >= sizeof cursor) {
        memcpy(&cursor, data, sizeof cursor);
        kw_sqlite_cursor_write(&cursor, text);
        bool parsed = kw_sqlite_cursor_parse(&cursor, (kw_bytes){text, strlen(text)});
        assert(parsed && memcmp(&cursor, data, sizeof cursor) == 0);
    }
    return 0;
}
