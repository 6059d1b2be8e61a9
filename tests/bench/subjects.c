#include "subjects.h"

#include "bench.h"

#include <keyweir/filter.h>

#include <bloom.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* keyweir */

#define BATCH 1000U

static void *keyweir_open(uint64_t capacity, double rate, uint64_t bits) {
    (void)bits;
    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.capacity = capacity;
    options.error_rate = rate;
    kw_filter *filter;
    kw_error error;
    bench_check(kw_filter_open(&filter, &options, &error), &error);
    return filter;
}

static void keyweir_close(void *filter) {
    kw_filter_close(filter);
}

static void keyweir_clear(void *filter) {
    kw_filter_clear(filter);
}

static uint64_t keyweir_bits(void *filter) {
    kw_filter_info info = KW_FILTER_INFO_INIT;
    kw_error error;
    bench_check(kw_filter_describe(filter, &info, &error), &error);
    return info.bits;
}

static size_t keyweir_add_each(void *filter, const kw_bytes *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        (void)kw_filter_add(filter, keys[i].data, keys[i].length, NULL, NULL);
    }
    return count;
}

static size_t keyweir_add_batch(void *filter, const kw_bytes *keys, size_t count) {
    (void)kw_filter_add_many(filter, keys, count, NULL, NULL);
    return count;
}

#ifdef BENCH_WHOLE_PROGRAM
static __attribute__((flatten)) size_t keyweir_ask_inlined(void *filter, const kw_bytes *keys,
                                                           size_t count) {
    size_t passed = 0;
    for (size_t i = 0; i < count; i++) {
        passed += kw_filter_may_contain(filter, keys[i].data, keys[i].length);
    }
    return passed;
}

/* Or the linker would inline it here too. */
static __attribute__((noinline, flatten)) bool keyweir_ask(const kw_filter *filter, const void *key,
                                                           size_t length) {
    return kw_filter_may_contain(filter, key, length);
}
#else
#define keyweir_ask_inlined NULL
#define keyweir_ask kw_filter_may_contain
#endif

static size_t keyweir_ask_each(void *filter, const kw_bytes *keys, size_t count) {
    size_t passed = 0;
    for (size_t i = 0; i < count; i++) {
        passed += keyweir_ask(filter, keys[i].data, keys[i].length);
    }
    return passed;
}

static size_t keyweir_ask_batch(void *filter, const kw_bytes *keys, size_t count) {
    size_t passed = 0;
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t batch = count - done < BATCH ? count - done : BATCH;
        bool answers[BATCH];
        kw_filter_may_contain_many(filter, keys + done, batch, answers);
        for (size_t i = 0; i < batch; i++) {
            passed += answers[i];
        }
    }
    return passed;
}

const subject keyweir_subject = {
    .name = "keyweir",
    .open = keyweir_open,
    .close = keyweir_close,
    .clear = keyweir_clear,
    .bits = keyweir_bits,
    .add_each = keyweir_add_each,
    .add_batch = keyweir_add_batch,
    .ask_each = keyweir_ask_each,
    .ask_inlined = keyweir_ask_inlined,
    .ask_batch = keyweir_ask_batch,
};

/* libbloom */

static void *libbloom_open(uint64_t capacity, double rate, uint64_t bits) {
    (void)bits;
    struct bloom *const filter = bench_need(malloc(sizeof *filter));
    return bench_need(bloom_init(filter, (int)capacity, rate) == 0 ? filter : NULL);
}

static void libbloom_close(void *filter) {
    bloom_free(filter);
    free(filter);
}

static void libbloom_clear(void *filter) {
    (void)bloom_reset(filter);
}

static uint64_t libbloom_bits(void *filter) {
    return (uint64_t)((struct bloom *)filter)->bytes * 8;
}

static size_t libbloom_add_each(void *filter, const kw_bytes *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        (void)bloom_add(filter, keys[i].data, (int)keys[i].length);
    }
    return count;
}

static size_t libbloom_ask_each(void *filter, const kw_bytes *keys, size_t count) {
    size_t passed = 0;
    for (size_t i = 0; i < count; i++) {
        passed += (size_t)bloom_check(filter, keys[i].data, (int)keys[i].length);
    }
    return passed;
}

const subject libbloom_subject = {
    .name = "libbloom",
    .open = libbloom_open,
    .close = libbloom_close,
    .clear = libbloom_clear,
    .bits = libbloom_bits,
    .add_each = libbloom_add_each,
    .ask_each = libbloom_ask_each,
};

/* The floor */

#define HUGE_PAGE ((size_t)2 << 20)

typedef struct floor_table {
    uint8_t *bytes;
    uint64_t count;
    uint64_t seed;
    uint8_t *mapping;
    size_t mapped;
} floor_table;

/* Mapped afresh, since memory that malloc reuses may already be in small pages. */
static void *floor_open(uint64_t capacity, double rate, uint64_t bits) {
    (void)rate;
    floor_table *const table = bench_need(malloc(sizeof *table));
    *table = (floor_table){.count = bits / 8, .seed = capacity, .mapped = bits / 8 + 2 * HUGE_PAGE};
    table->mapping =
        mmap(NULL, table->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    table->mapping = bench_need(table->mapping != MAP_FAILED ? table->mapping : NULL);
    (void)madvise(table->mapping, table->mapped, MADV_HUGEPAGE);
    table->bytes = table->mapping + -(uintptr_t)table->mapping % HUGE_PAGE;
    memset(table->bytes, 1, table->count);
    return table;
}

static void floor_close(void *filter) {
    floor_table *const table = filter;
    (void)munmap(table->mapping, table->mapped);
    free(table);
}

static inline __attribute__((always_inline)) uint8_t floor_load(const floor_table *table,
                                                                kw_bytes key) {
    const uint64_t hash = XXH3_64bits_withSeed(key.data, key.length, table->seed);
    return table->bytes[XXH_mult64to128(hash, table->count).high64];
}

static __attribute__((noinline, flatten)) uint8_t floor_call(const floor_table *table,
                                                             kw_bytes key) {
    return floor_load(table, key);
}

static size_t floor_ask_each(void *filter, const kw_bytes *keys, size_t count) {
    size_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += floor_call(filter, keys[i]);
    }
    return sum;
}

static __attribute__((flatten)) size_t floor_ask_inlined(void *filter, const kw_bytes *keys,
                                                         size_t count) {
    size_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += floor_load(filter, keys[i]);
    }
    return sum;
}

const subject floor_subject = {
    .name = "floor",
    .open = floor_open,
    .close = floor_close,
    .ask_each = floor_ask_each,
    .ask_inlined = floor_ask_inlined,
};
