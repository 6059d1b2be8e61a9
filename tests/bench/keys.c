#include "keys.h"

#include "bench.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS 8U

bench_keys bench_keys_open(size_t count, size_t length) {
    bench_keys made = {.keys = bench_need(malloc(count * sizeof(kw_bytes))),
                       .count = count,
                       .length = length,
                       .text = bench_need(malloc(count * length))};
    memset(made.text, 'k', count * length);
    for (size_t i = 0; i < count; i++) {
        made.keys[i] = (kw_bytes){made.text + i * length, length};
    }
    return made;
}

void bench_keys_close(bench_keys *keys) {
    free(keys->keys);
    free(keys->text);
}

void bench_keys_number(bench_keys *keys, uint32_t first) {
    for (size_t i = 0; i < keys->count; i++) {
        char *digit = keys->text + (i + 1) * keys->length;
        uint32_t number = first + (uint32_t)i;
        for (uint32_t place = 0; place < DIGITS; place++, number /= 16) {
            *--digit = "0123456789abcdef"[number % 16];
        }
    }
}
