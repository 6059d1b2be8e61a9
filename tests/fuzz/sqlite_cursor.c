/* A cursor comes from a saved file. Only the text that the feed writes may be taken for one. */
#include "sqlite/cursor.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char text[KW_SQLITE_CURSOR_LENGTH + 1];
    kw_sqlite_cursor cursor;
    const int format = kw_sqlite_cursor_parse(&cursor, (kw_bytes){data, size});
    if (format != 0) {
        kw_sqlite_cursor_write(&cursor, text);
        text[strlen("sqlite")] = (char)('0' + format);
        assert(size == strlen(text) - (format == 1 ? 2 * 17 : 0) && memcmp(text, data, size) == 0);
    }
    if (size >= sizeof cursor) {
        memcpy(&cursor, data, sizeof cursor);
        kw_sqlite_cursor_write(&cursor, text);
        bool parsed = kw_sqlite_cursor_parse(&cursor, (kw_bytes){text, strlen(text)}) == 2;
        assert(parsed && memcmp(&cursor, data, sizeof cursor) == 0);
    }
    return 0;
}
