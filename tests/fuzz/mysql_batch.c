/* The entries of a batch, and a cursor, must be written back byte for byte if they are accepted. */
#include "mysql/batch.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *const copy = malloc(size + KW_MY_CURSOR_BYTES);
    assert(copy != NULL);
    uint8_t *end = copy;
    kw_bytes rest = {data, size};
    for (kw_my_entry entry; kw_my_entry_read(&entry, &rest);) {
        end = kw_my_entry_write(end, &entry);
    }
    assert((size_t)(end - copy) == size - rest.length);
    assert(memcmp(copy, data, size - rest.length) == 0);

    kw_my_cursor cursor = {0};
    if (kw_my_cursor_read(&cursor, (kw_bytes){data, size})) {
        kw_my_cursor_write(copy, &cursor);
        assert(size == KW_MY_CURSOR_BYTES && memcmp(copy, data, size) == 0);
    }
    /* The fuzzer would not find a checksum, so its bytes are also tried as a cursor's fields. */
    kw_my_cursor again;
    memcpy(&cursor, data, size < sizeof cursor ? size : sizeof cursor);
    kw_my_cursor_write(copy, &cursor);
    assert(kw_my_cursor_read(&again, (kw_bytes){copy, KW_MY_CURSOR_BYTES}));
    assert(memcmp(&again, &cursor, sizeof cursor) == 0);
    free(copy);
    return 0;
}
