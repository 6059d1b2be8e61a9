#include "filter/blocked.h"

#if defined(__aarch64__) && defined(__AARCH64EL__)

#include <arm_neon.h>

/* Every 64-bit ARM processor has NEON. */
#define KERNEL_NAME "neon"
#define KERNEL_TARGET

KW_ALWAYS_INLINE uint32x4_t lane_bits(uint32_t hash, uint32_t first_lane) {
    const uint32x4_t products = vmulq_n_u32(vld1q_u32(&kw_lane_multipliers[first_lane]), hash);
    return vshlq_u32(vdupq_n_u32(1), vreinterpretq_s32_u32(vshrq_n_u32(products, KW_LANE_SHIFT)));
}

KW_ALWAYS_INLINE void block_mask(uint32_t hash, uint64_t mask[KW_BLOCK_WORDS]) {
    vst1q_u64(&mask[0], vreinterpretq_u64_u32(lane_bits(hash, 0)));
    vst1q_u64(&mask[2], vreinterpretq_u64_u32(lane_bits(hash, 4)));
}

/* The load is in assembly for the reason given in the AVX2 kernel. */
KW_ALWAYS_INLINE bool block_has(const uint64_t *block, uint32_t hash) {
    uint32x4_t low;
    uint32x4_t high;
    __asm__ volatile("ldp %q0, %q1, %2"
                     : "=w"(low), "=w"(high)
                     : "Q"(*(const uint64x2x2_t *)block));
    const uint32x4_t missing =
        vorrq_u32(vbicq_u32(lane_bits(hash, 0), low), vbicq_u32(lane_bits(hash, 4), high));
    return vmaxvq_u32(missing) == 0;
}

#include "filter/kernel_loops.h"

const kw_kernel *kw_neon_kernel(void) {
    return &kernel;
}

#else

const kw_kernel *kw_neon_kernel(void) {
    return NULL;
}

#endif
