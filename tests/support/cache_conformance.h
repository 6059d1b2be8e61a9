/* What every cache adapter must do, and the means to call one as a guard does. */
#ifndef TEST_CACHE_CONFORMANCE_H
#define TEST_CACHE_CONFORMANCE_H

#include "testing.h"

#include <keyweir/cache.h>

/* Runs the suite as a cmocka group, and returns the number of failures. The cache must take values
 * of 2 MiB and keep 16 MiB. It need not be empty. */
int cache_conformance_run(const char *name, kw_cache *cache);

/* A request, and what it found. */
typedef struct cache_call {
    kw_cache_request request;
    char *found; /* NULL, or a copy that the test frees; a NUL follows it */
    size_t found_length;
} cache_call;

/* With a TTL of an hour, and a deadline that only a fault reaches. */
cache_call cache_call_make(kw_bytes key, kw_bytes value);

/* One operation each, on text. */
kw_status cache_add_text(kw_cache *cache, const char *key, const char *value);
kw_status cache_swap_text(kw_cache *cache, const char *key, const char *expected,
                          const char *value);
kw_status cache_remove_text(kw_cache *cache, const char *key);
/* A get's status, except that an entry other than `value` gives KW_CONFLICT. */
kw_status cache_compare(kw_cache *cache, kw_bytes key, kw_bytes value);

#define assert_cached(cache, key, value)                                                           \
    assert_ok(cache_compare((cache), text_bytes(key), text_bytes(value)), NULL)
#define assert_not_cached(cache, key)                                                              \
    assert_int_equal(cache_compare((cache), text_bytes(key), text_bytes("")), KW_ABSENT)

#endif
