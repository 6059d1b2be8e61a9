/* The words that hold a filter's bits.
 *
 * Threads share them through relaxed atomics. That is enough for "a lookup sees every add that
 * returned before it began": whatever tells the reader that the add has returned also orders the
 * two, and no other data is published through a bit. */
#ifndef KW_FILTER_TABLE_H
#define KW_FILTER_TABLE_H

#include <keyweir/base.h>

/* 128 GiB. */
#define KW_MAX_TABLE_BITS (UINT64_C(1) << 40)

typedef struct kw_table {
    uint64_t *words; /* aligned to a cache line */
    size_t count;
} kw_table;

/* All zeros. Closing takes a table that was never opened, too. */
kw_status kw_table_open(kw_table *table, uint64_t bits, kw_error *error);
void kw_table_close(kw_table *table);

/* Forgets the words if they lie within `mapping`, so that closing the table does not free them. */
static inline void kw_table_disown(kw_table *table, kw_bytes mapping) {
    if ((uintptr_t)table->words - (uintptr_t)mapping.data < mapping.length) {
        *table = (kw_table){0};
    }
}

void kw_table_clear(kw_table *table);

static inline uint64_t kw_words_for(uint64_t bits) {
    return (bits + 63) / 64;
}

static inline uint64_t kw_word_read(const uint64_t *word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

static inline void kw_word_set(uint64_t *word, uint64_t bits) {
    (void)__atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

static inline uint32_t kw_bits_set(uint64_t word) {
    return (uint32_t)__builtin_popcountll(word);
}

#endif
