/* One block in AVX2, for the kernel and for other code that is compiled for those instructions. */
#ifndef KW_FILTER_BLOCK_AVX2_H
#define KW_FILTER_BLOCK_AVX2_H

#include "filter/blocked.h"

#ifdef __x86_64__

#include <immintrin.h>

#define KW_AVX2 __attribute__((target("avx2")))

KW_ALWAYS_INLINE KW_AVX2 __m256i kw_avx2_lane_bits(uint32_t hash) {
    /* Volatile, because gcc would spend three instructions on building it rather than one load. */
    static const volatile __v8si ones = {1, 1, 1, 1, 1, 1, 1, 1};
    const __m256i products = _mm256_mullo_epi32(
        _mm256_set1_epi32((int)hash), _mm256_load_si256((const __m256i *)kw_lane_multipliers));
    return _mm256_sllv_epi32((__m256i)ones, _mm256_srli_epi32(products, KW_LANE_SHIFT));
}

/* C has no atomic vector load, and a plain one would be a data race with an add. The instruction
 * itself is sound: however it tears, each bit is either its old value or its new one. */
KW_ALWAYS_INLINE KW_AVX2 bool kw_avx2_block_has(const uint64_t *block, __m256i bits) {
    __m256i lanes;
    __asm__ volatile("vmovdqa %1, %0" : "=x"(lanes) : "m"(*(const __m256i *)block));
    return _mm256_testc_si256(lanes, bits) != 0;
}

#endif

#endif
