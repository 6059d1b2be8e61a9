/* The keys that a scan or a feed delivered, in order. A zeroed list is empty. */
#ifndef TEST_KEY_LIST_H
#define TEST_KEY_LIST_H

#include <keyweir/base.h>

typedef struct key_list {
    kw_bytes *keys; /* each followed by a NUL */
    size_t count;
    size_t capacity;
} key_list;

void key_list_add(key_list *list, const void *key, size_t length);
bool key_list_has_bytes(const key_list *list, kw_bytes key);
bool key_list_has(const key_list *list, const char *key);
/* Whether every number from `first` to `last` is there, in decimal. */
bool key_list_has_range(const key_list *list, int64_t first, int64_t last);
/* Frees the keys and leaves the list empty. */
void key_list_clear(key_list *list);

/* A copy followed by a NUL, for the caller to free. */
char *copy_of_bytes(const void *bytes, size_t length);

#endif
