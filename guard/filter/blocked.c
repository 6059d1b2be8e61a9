/* Sizing and measuring the blocked filter, and choosing its kernel. */
#include "filter/blocked.h"

#include "filter/for_gate.h"

#include <math.h>

#define LANE_BITS 32.0
/* The chance that one key leaves a given bit of a lane clear. */
#define STAYS_CLEAR (1 - 1 / LANE_BITS)

/* A stage with this many keys in each block passes nearly every absent key. */
#define SATURATED_LOAD 512.0

/* The false-positive rate of a stage that averages `load` keys to a block. A block with j keys
 * passes (1 - STAYS_CLEAR^j)^8 of absent ones; this is the mean of that for a Poisson j, expanded
 * by the binomial theorem. The classic formula would ignore that blocks fill unevenly. */
static double stage_rate(double load) {
    double rate = 0;
    double coefficient = 1;
    double all_clear = 1;
    for (uint32_t lanes = 0; lanes <= KW_BLOCK_LANES; lanes++) {
        rate += coefficient * exp(-load * (1 - all_clear));
        coefficient *= -(double)(KW_BLOCK_LANES - lanes) / (lanes + 1);
        all_clear *= STAYS_CLEAR;
    }
    return fmax(rate, 0);
}

static double highest_load(double rate) {
    double low = 0;
    double high = SATURATED_LOAD;
    for (int step = 0; step < 40; step++) {
        const double middle = (low + high) / 2;
        *(stage_rate(middle) <= rate ? &low : &high) = middle;
    }
    return low;
}

/* Adds stages for as long as that saves memory. */
static void plan(kw_shape *shape) {
    const double rate = shape->error_rate * KW_RATE_MARGIN;
    /* Fewer stages never save memory, and would need rates too low for stage_rate to compute. */
    uint32_t stages = (uint32_t)fmax(1, log(rate) / log(0.001));
    double load = highest_load(pow(rate, 1.0 / stages));
    for (;;) {
        const double next_load = highest_load(pow(rate, 1.0 / (stages + 1)));
        if (next_load / (stages + 1) <= load / stages) {
            break;
        }
        load = next_load;
        stages++;
    }
    shape->probes = stages;
    shape->cells = kw_cells_for((double)shape->capacity / load);
}

static uint64_t bits_per_cell(const kw_shape *shape) {
    return (uint64_t)shape->probes * KW_BLOCK_BITS;
}

static void outline(const kw_shape *shape, kw_filter_info *info) {
    info->hashes = shape->probes * KW_BLOCK_LANES;
}

static const kw_kernel *best_kernel(void) {
    const kw_kernel *const vector = kw_avx2_kernel() != NULL ? kw_avx2_kernel() : kw_neon_kernel();
    return vector != NULL ? vector : kw_portable_kernel();
}

const char *kw_filter_kernel(void) {
    return best_kernel()->name;
}

void kw_blocked_use_kernel(kw_filter *filter, const kw_kernel *kernel) {
    filter->kernel = kernel;
    filter->calls = kernel->calls;
}

static kw_status open_blocked(kw_filter *filter, kw_error *error) {
    (void)error;
    kw_blocked_use_kernel(filter, best_kernel());
    return KW_OK;
}

/* The share of absent keys that the block passes. Adds the bits that it has to `set`. */
static double measure_block(const uint64_t *block, uint64_t *set) {
    uint64_t ways = 1;
    for (uint32_t i = 0; i < KW_BLOCK_WORDS; i++) {
        const uint64_t word = kw_word_read(&block[i]);
        const uint64_t low = kw_bits_set(word & UINT32_MAX);
        const uint64_t high = kw_bits_set(word >> 32);
        *set += low + high;
        ways *= low * high;
    }
    return (double)ways * 0x1p-40;
}

static void measure(const kw_filter *filter, kw_filter_info *info) {
    const uint64_t blocks = filter->shape.cells;
    const uint64_t *block = filter->table.words;
    uint64_t set = 0;
    info->current_rate = 1;
    for (uint32_t stage = 0; stage < filter->shape.probes; stage++) {
        double passed = 0;
        for (uint64_t i = 0; i < blocks; i++, block += KW_BLOCK_WORDS) {
            passed += measure_block(block, &set);
        }
        info->current_rate *= passed / (double)blocks;
    }
    info->keys = kw_keys_for_fill(set, info->bits, 1 / (LANE_BITS * (double)blocks));
}

const kw_kind kw_blocked_kind = {
    .name = "blocked",
    .plan = plan,
    .bits_per_cell = bits_per_cell,
    .outline = outline,
    .open = open_blocked,
    .measure = measure,
};

uint64_t kw_filter_bytes(const kw_filter *filter) {
    return filter->table.count * sizeof(uint64_t);
}

double kw_filter_rate_at(const kw_filter *filter, uint64_t keys) {
    const double load = (double)keys / (double)filter->shape.cells;
    return fmin(1, pow(stage_rate(load), filter->shape.probes) + kw_collision_rate(keys));
}
