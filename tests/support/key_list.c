#include "support/key_list.h"

#include "support/testing.h"

#include <stdlib.h>

void key_list_add(key_list *list, const void *key, size_t length) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        kw_bytes *grown = realloc(list->keys, list->capacity * sizeof *grown);
        assert_non_null(grown);
        list->keys = grown;
    }
    list->keys[list->count++] = (kw_bytes){copy_of_bytes(key, length), length};
}

bool key_list_has_bytes(const key_list *list, kw_bytes key) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->keys[i].length == key.length &&
            (key.length == 0 || memcmp(list->keys[i].data, key.data, key.length) == 0)) {
            return true;
        }
    }
    return false;
}

bool key_list_has(const key_list *list, const char *key) {
    return key_list_has_bytes(list, text_bytes(key));
}

bool key_list_has_range(const key_list *list, int64_t first, int64_t last) {
    size_t missing = (size_t)(last - first + 1);
    bool *seen = calloc(missing, sizeof *seen);
    assert_non_null(seen);
    for (size_t i = 0; i < list->count; i++) {
        int64_t number = strtoll(list->keys[i].data, NULL, 10);
        if (number >= first && number <= last && !seen[number - first]) {
            seen[number - first] = true;
            missing--;
        }
    }
    free(seen);
    return missing == 0;
}

void key_list_clear(key_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->keys[i].data);
    }
    free(list->keys);
    *list = (key_list){0};
}

char *copy_of_bytes(const void *bytes, size_t length) {
    char *copy = calloc(length + 1, 1);
    assert_non_null(copy);
    if (length > 0) {
        memcpy(copy, bytes, length);
    }
    return copy;
}
