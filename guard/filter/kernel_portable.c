/* The kernel in plain C, which defines what the others must do. */
#include "filter/blocked.h"

#define KERNEL_NAME "portable"
#define KERNEL_TARGET

KW_ALWAYS_INLINE uint64_t lane_bit(uint32_t hash, uint32_t lane) {
    return UINT64_C(1) << ((hash * kw_lane_multipliers[lane]) >> KW_LANE_SHIFT);
}

KW_ALWAYS_INLINE void block_mask(uint32_t hash, uint64_t mask[KW_BLOCK_WORDS]) {
    for (uint32_t i = 0; i < KW_BLOCK_WORDS; i++) {
        mask[i] = lane_bit(hash, 2 * i) | lane_bit(hash, 2 * i + 1) << 32;
    }
}

KW_ALWAYS_INLINE bool block_has(const uint64_t *block, uint32_t hash) {
    uint64_t mask[KW_BLOCK_WORDS];
    block_mask(hash, mask);
    uint64_t missing = 0;
    for (uint32_t i = 0; i < KW_BLOCK_WORDS; i++) {
        missing |= mask[i] & ~kw_word_read(&block[i]);
    }
    return missing == 0;
}

#include "filter/kernel_loops.h"

const kw_kernel *kw_portable_kernel(void) {
    return &kernel;
}
