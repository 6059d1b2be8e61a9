/* The blocked filter: a cascade of split-block Bloom filters.
 *
 *   stage 0   | block | block | block | ... |     A key has one block in each stage. A lookup
 *   stage 1   | block | block | block | ... |     stops at the first stage that denies it.
 *
 *   block     | lane 0 | lane 1 | ... | lane 7 |   A key has one bit in each 32-bit lane.
 *
 * One block answers in a few vector instructions, but wastes memory at low rates. Stages multiply
 * their rates instead, and most absent keys still touch only the first. */
#ifndef KW_FILTER_BLOCKED_H
#define KW_FILTER_BLOCKED_H

#include "filter/kinds.h"

#define KW_BLOCK_LANES 8U
#define KW_BLOCK_WORDS 4U
#define KW_BLOCK_BITS 256U

/* A lane's bit is the top five bits of its multiplier times the low half of the stage's hash. These
 * are the multipliers of the Parquet format's split-block filter. */
static const uint32_t kw_lane_multipliers[KW_BLOCK_LANES]
    __attribute__((aligned(32))) = {0x47b6137bU, 0x44974d91U, 0x8824ad5bU, 0xa2b7289dU,
                                    0x705495c7U, 0x2df1424bU, 0x9efc4947U, 0x5c6bfb31U};
#define KW_LANE_SHIFT 27

KW_ALWAYS_INLINE uint64_t *kw_block_of(const kw_filter *filter, uint32_t stage, uint64_t hash) {
    const uint64_t blocks = filter->shape.cells;
    return filter->table.words + (stage * blocks + kw_scale(hash, blocks)) * KW_BLOCK_WORDS;
}

/* The first stage takes the hash as it is, so a rejection pays for no more mixing. */
KW_ALWAYS_INLINE uint64_t kw_stage_hash(kw_hash hash, uint32_t stage) {
    return stage == 0 ? hash.low : kw_scramble(hash.high + stage * UINT64_C(0x9e3779b97f4a7c15));
}

/* Asks for every block of a 64-bit hash, ahead of adding it. */
KW_ALWAYS_INLINE void kw_blocked_prefetch(const kw_filter *filter, uint64_t hash) {
    for (uint32_t stage = 0; stage < filter->shape.probes; stage++) {
        __builtin_prefetch(kw_block_of(filter, stage, kw_stage_hash((kw_hash){hash, hash}, stage)));
    }
}

/* The blocked filter's inner loops, compiled for one instruction set. */
typedef struct kw_kernel {
    const char *name;
    kw_key_calls calls;
    /* Adds 64-bit hashes without atomics, so no other thread may touch the bits meanwhile. It
     * prefetches for a long run, and leaves that to the caller for a short one. */
    void (*add_exclusive)(kw_filter *filter, const uint64_t *hashes, size_t count);
    /* For layers of a scalable filter, which come with a 128-bit hash. */
    bool (*test)(const kw_filter *filter, kw_hash hash);
    bool (*add)(kw_filter *filter, kw_hash hash);
} kw_kernel;

const kw_kernel *kw_portable_kernel(void);
/* NULL if the processor lacks the instructions. */
const kw_kernel *kw_avx2_kernel(void);
const kw_kernel *kw_neon_kernel(void);

/* kw_filter_may_contain in a build for processors with AVX2. It calls the kernel directly, so that
 * link-time optimisation can inline a lookup into its caller. */
bool kw_native_may_contain(const kw_filter *filter, const void *key, size_t length);

/* Only while no other thread uses the filter. */
void kw_blocked_use_kernel(kw_filter *filter, const kw_kernel *kernel);

/* The chance that an absent key has the same 64-bit hash as one of `keys` others. */
static inline double kw_collision_rate(uint64_t keys) {
    return (double)keys * 0x1p-64;
}

#endif
