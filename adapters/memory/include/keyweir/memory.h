/* A cache in the process's own memory. */
#ifndef KEYWEIR_MEMORY_H
#define KEYWEIR_MEMORY_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

typedef struct kw_memory_options {
    size_t size;
    size_t max_bytes; /* keys, values and bookkeeping together: 64 MiB; at least 64 KiB */
} kw_memory_options;

#define KW_MEMORY_OPTIONS_INIT KW_INIT(kw_memory_options)

/* `options` may be NULL. Close it with kw_cache_close. */
KW_API kw_status kw_memory_cache_open(kw_cache **cache, const kw_memory_options *options,
                                      kw_error *error);

KW_END_DECLS

#endif
