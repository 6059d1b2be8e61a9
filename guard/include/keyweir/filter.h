/* Membership filters, usable without a guard. */
#ifndef KEYWEIR_FILTER_H
#define KEYWEIR_FILTER_H

#include <keyweir/base.h>

KW_BEGIN_DECLS

typedef struct kw_filter kw_filter;

typedef enum kw_filter_kind {
    KW_FILTER_BLOCKED = 0 /* the fastest: an absent key nearly always costs one cache line */
} kw_filter_kind;

typedef struct kw_filter_options {
    size_t size;
    kw_filter_kind kind;
    uint64_t capacity; /* keys that it holds at error_rate */
    double error_rate; /* required: above 0 and below 1 */
    uint64_t seed;     /* 0 for a random one */
} kw_filter_options;

#define KW_FILTER_OPTIONS_INIT KW_INIT(kw_filter_options)

typedef struct kw_filter_info {
    size_t size;
    kw_filter_kind kind;
    uint64_t capacity;
    uint64_t bytes;
    double error_rate; /* the target */
} kw_filter_info;

#define KW_FILTER_INFO_INIT KW_INIT(kw_filter_info)

KW_API kw_status kw_filter_open(kw_filter **filter, const kw_filter_options *options,
                                kw_error *error);
KW_API void kw_filter_close(kw_filter *filter);

/* `was_new` may be NULL. */
KW_API kw_status kw_filter_add(kw_filter *filter, const void *key, size_t length, bool *was_new,
                               kw_error *error);
KW_API kw_status kw_filter_add_many(kw_filter *filter, const kw_bytes *keys, size_t count,
                                    bool *was_new, kw_error *error);

KW_API bool kw_filter_may_contain(const kw_filter *filter, const void *key, size_t length);
KW_API void kw_filter_may_contain_many(const kw_filter *filter, const kw_bytes *keys, size_t count,
                                       bool *answers);

KW_API kw_status kw_filter_describe(const kw_filter *filter, kw_filter_info *info, kw_error *error);

KW_END_DECLS

#endif
