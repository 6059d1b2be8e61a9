/* The classic Bloom filter, and the counting filter, which has a 4-bit counter for each bit. */
#include "filter/kinds.h"

#include <math.h>

#define COUNTER_BITS 4U
#define COUNTERS_PER_WORD 16U
#define SATURATED UINT64_C(15)

/* The textbook rate, (1 - e^(-k n / m))^k, is too hopeful for a small table. With n + 0.5 keys and
 * m - 1 cells it becomes an upper bound (Goel and Gupta, 2010); this solves that for m. */
static double cells_needed(const kw_shape *shape, uint32_t hashes) {
    const double fill = pow(shape->error_rate * KW_RATE_MARGIN, 1.0 / hashes);
    return 1 - hashes * ((double)shape->capacity + 0.5) / log1p(-fill);
}

static void plan(kw_shape *shape) {
    uint32_t hashes = 1;
    while (hashes < KW_MAX_PROBES &&
           cells_needed(shape, hashes + 1) < cells_needed(shape, hashes)) {
        hashes++;
    }
    shape->probes = hashes;
    shape->cells = kw_cells_for(cells_needed(shape, hashes));
}

static void outline(const kw_shape *shape, kw_filter_info *info) {
    info->hashes = shape->probes;
}

static uint64_t cell_of(const kw_filter *filter, kw_hash hash, uint32_t probe) {
    return kw_scale(kw_draw(hash, probe), filter->shape.cells);
}

static void measure_fill(const kw_shape *shape, uint64_t marked, kw_filter_info *info) {
    const double cells = (double)shape->cells;
    info->keys = kw_keys_for_fill(marked, shape->cells, -expm1(shape->probes * log1p(-1 / cells)));
    info->current_rate = fmin(1, pow((double)marked / cells, shape->probes));
}

/* Half of absent keys stop at each probe, so the first two are most of what a lookup reads. */
static void prefetch_cells(const kw_filter *filter, kw_hash hash, uint32_t cells_per_word) {
    __builtin_prefetch(&filter->table.words[cell_of(filter, hash, 0) / cells_per_word]);
    __builtin_prefetch(&filter->table.words[cell_of(filter, hash, 1) / cells_per_word]);
}

/* Classic */

static uint64_t one_bit(const kw_shape *shape) {
    (void)shape;
    return 1;
}

static bool bit_is_set(const kw_filter *filter, uint64_t bit) {
    return (kw_word_read(&filter->table.words[bit / 64]) >> (bit % 64) & 1) != 0;
}

static void prefetch_bits(const kw_filter *filter, kw_hash hash) {
    prefetch_cells(filter, hash, 64);
}

static bool test_bits(const kw_filter *filter, kw_hash hash) {
    for (uint32_t probe = 0; probe < filter->shape.probes; probe++) {
        if (!bit_is_set(filter, cell_of(filter, hash, probe))) {
            return false;
        }
    }
    return true;
}

/* Reads all the bits before it sets any, since an atomic write would hold back the next read. */
static kw_status set_bits(kw_filter *filter, kw_hash hash, bool *was_new, kw_error *error) {
    (void)error;
    uint64_t missing = 0; /* a bit for each probe */
    for (uint32_t probe = 0; probe < filter->shape.probes; probe++) {
        missing |= (uint64_t)!bit_is_set(filter, cell_of(filter, hash, probe)) << probe;
    }
    *was_new = missing != 0;
    for (; missing != 0; missing &= missing - 1) {
        const uint64_t bit = cell_of(filter, hash, (uint32_t)__builtin_ctzll(missing));
        kw_word_set(&filter->table.words[bit / 64], UINT64_C(1) << (bit % 64));
    }
    return KW_OK;
}

static void measure_bits(const kw_filter *filter, kw_filter_info *info) {
    uint64_t marked = 0;
    for (size_t i = 0; i < filter->table.count; i++) {
        marked += kw_bits_set(kw_word_read(&filter->table.words[i]));
    }
    measure_fill(&filter->shape, marked, info);
}

const kw_kind kw_classic_kind = {
    .name = "classic",
    .plan = plan,
    .bits_per_cell = one_bit,
    .outline = outline,
    .prefetch = prefetch_bits,
    .test = test_bits,
    .add = set_bits,
    .measure = measure_bits,
};

/* Counting */

static uint64_t one_counter(const kw_shape *shape) {
    (void)shape;
    return COUNTER_BITS;
}

static uint64_t counter_in(uint64_t word, uint64_t cell) {
    return word >> (cell % COUNTERS_PER_WORD * COUNTER_BITS) & SATURATED;
}

/* Moves a counter by one, and gives what it was. A saturated counter has lost count of its keys, so
 * lowering it could deny one of them. */
static uint64_t step_counter(kw_filter *filter, uint64_t cell, bool up) {
    uint64_t *const place = &filter->table.words[cell / COUNTERS_PER_WORD];
    const uint64_t one = UINT64_C(1) << (cell % COUNTERS_PER_WORD * COUNTER_BITS);
    uint64_t word = kw_word_read(place);
    for (;;) {
        const uint64_t counter = counter_in(word, cell);
        if (counter == SATURATED || (counter == 0 && !up) ||
            __atomic_compare_exchange_n(place, &word, up ? word + one : word - one, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            return counter;
        }
    }
}

static void prefetch_counters(const kw_filter *filter, kw_hash hash) {
    prefetch_cells(filter, hash, COUNTERS_PER_WORD);
}

static bool test_counters(const kw_filter *filter, kw_hash hash) {
    for (uint32_t probe = 0; probe < filter->shape.probes; probe++) {
        const uint64_t cell = cell_of(filter, hash, probe);
        if (counter_in(kw_word_read(&filter->table.words[cell / COUNTERS_PER_WORD]), cell) == 0) {
            return false;
        }
    }
    return true;
}

static kw_status count_up(kw_filter *filter, kw_hash hash, bool *was_new, kw_error *error) {
    (void)error;
    uint64_t cells[KW_MAX_PROBES];
    const uint32_t probes = filter->shape.probes;
    for (uint32_t probe = 0; probe < probes; probe++) {
        cells[probe] = cell_of(filter, hash, probe);
        __builtin_prefetch(&filter->table.words[cells[probe] / COUNTERS_PER_WORD]);
    }
    *was_new = false;
    for (uint32_t probe = 0; probe < probes; probe++) {
        *was_new |= step_counter(filter, cells[probe], true) == 0;
    }
    return KW_OK;
}

static bool count_down(kw_filter *filter, kw_hash hash) {
    if (!test_counters(filter, hash)) {
        return false;
    }
    for (uint32_t probe = 0; probe < filter->shape.probes; probe++) {
        (void)step_counter(filter, cell_of(filter, hash, probe), false);
    }
    return true;
}

static void measure_counters(const kw_filter *filter, kw_filter_info *info) {
    uint64_t marked = 0;
    for (size_t i = 0; i < filter->table.count; i++) {
        const uint64_t word = kw_word_read(&filter->table.words[i]);
        const uint64_t any_bit = word | word >> 1 | word >> 2 | word >> 3;
        marked += kw_bits_set(any_bit & UINT64_C(0x1111111111111111));
    }
    measure_fill(&filter->shape, marked, info);
}

const kw_kind kw_counting_kind = {
    .name = "counting",
    .plan = plan,
    .bits_per_cell = one_counter,
    .outline = outline,
    .prefetch = prefetch_counters,
    .test = test_counters,
    .add = count_up,
    .remove = count_down,
    .measure = measure_counters,
};
