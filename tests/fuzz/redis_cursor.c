/* A cursor that is accepted means the same once it has been written out again. */
#include "redis/stream_format.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kw_stream_cursor cursor;
    if (kw_stream_cursor_parse((kw_bytes){data, size}, &cursor)) {
        char text[KW_STREAM_CURSOR_SIZE];
        kw_stream_cursor again;
        assert(kw_stream_cursor_parse(kw_stream_cursor_format(text, &cursor), &again));
        assert(kw_stream_same_place(&cursor.place, &again.place));
        assert(memcmp(cursor.incarnation, again.incarnation, sizeof cursor.incarnation) == 0);
    }
    return 0;
}
