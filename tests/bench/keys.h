/* Numbered keys of one length: filler, then the number in eight hexadecimal digits. */
#ifndef BENCH_KEYS_H
#define BENCH_KEYS_H

#include <keyweir/base.h>

/* Keys that are added are numbered from 0, and those that never are from here. */
#define BENCH_FIRST_ABSENT UINT32_C(0x80000000)

typedef struct bench_keys {
    kw_bytes *keys;
    size_t count;
    size_t length; /* at least 8 */
    char *text;
} bench_keys;

bench_keys bench_keys_open(size_t count, size_t length);
void bench_keys_close(bench_keys *keys);

/* Rewrites the keys as `first`, `first + 1` and so on. */
void bench_keys_number(bench_keys *keys, uint32_t first);

#endif
