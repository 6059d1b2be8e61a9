/* The most frequent keys of a stream, in fixed memory.
 *
 * Counts are estimates that err low, and are closest for the most frequent keys. They never age, so
 * clear the sketch now and then to see what is frequent lately. Every call but
 * close is thread-safe. */
#ifndef KEYWEIR_TOPK_H
#define KEYWEIR_TOPK_H

#include <keyweir/base.h>

KW_BEGIN_DECLS

typedef struct kw_topk kw_topk;

typedef struct kw_topk_options {
    size_t size;
    uint32_t k; /* keys to list: default 10, at most 1,000 */
    /* A longer key is counted as a whole, but listed cut to this: default 256, at most 4,096. */
    uint32_t max_key_length;
    /* Columns of the sketch, of 64 bytes each; more give closer counts. The default is 16 times k
     * or 1,024, whichever is more. At most 2^24. */
    uint32_t width;
    uint64_t seed; /* 0 for a random one */
} kw_topk_options;

#define KW_TOPK_OPTIONS_INIT KW_INIT(kw_topk_options)

/* Open takes all the memory that adding will ever need. */
KW_API kw_status kw_topk_open(kw_topk **topk, const kw_topk_options *options, kw_error *error);
KW_API void kw_topk_close(kw_topk *topk);

/* Counts one occurrence of each key. */
KW_API void kw_topk_add(kw_topk *topk, const void *key, size_t length);
KW_API void kw_topk_add_many(kw_topk *topk, const kw_bytes *keys, size_t count);

/* The key's count if it is among the top k, and otherwise 0. */
KW_API uint64_t kw_topk_count(const kw_topk *topk, const void *key, size_t length);

/* `key` lasts until the callback returns. It is the stream's bytes, so escape it to show it. */
typedef void (*kw_topk_visitor)(void *context, kw_bytes key, uint64_t count);

/* Visits up to k keys, the most frequent first. It works on a copy, so the visitor holds up nobody
 * and may use the sketch. */
KW_API kw_status kw_topk_list(const kw_topk *topk, kw_topk_visitor visit, void *context,
                              kw_error *error);

KW_API void kw_topk_clear(kw_topk *topk);

/* As their kw_filter_ namesakes. Adds wait for a save. */
KW_API kw_status kw_topk_save(const kw_topk *topk, const char *path, kw_error *error);
KW_API kw_status kw_topk_save_buffer(const kw_topk *topk, void **data, size_t *length,
                                     kw_error *error);
KW_API kw_status kw_topk_load(kw_topk **topk, const char *path, kw_error *error);
KW_API kw_status kw_topk_load_buffer(kw_topk **topk, const void *data, size_t length,
                                     kw_error *error);

KW_END_DECLS

#endif
