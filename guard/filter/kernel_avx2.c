#include "filter/blocked.h"

#ifdef __x86_64__

#include <immintrin.h>

#define KERNEL_NAME "avx2"
#define KERNEL_TARGET __attribute__((target("avx2")))

/* Volatile, because gcc would spend three instructions on building it rather than one load. */
static const volatile __v8si ones = {1, 1, 1, 1, 1, 1, 1, 1};

KW_ALWAYS_INLINE KERNEL_TARGET __m256i lane_bits(uint32_t hash) {
    const __m256i products = _mm256_mullo_epi32(
        _mm256_set1_epi32((int)hash), _mm256_load_si256((const __m256i *)kw_lane_multipliers));
    return _mm256_sllv_epi32((__m256i)ones, _mm256_srli_epi32(products, KW_LANE_SHIFT));
}

KW_ALWAYS_INLINE KERNEL_TARGET void block_mask(uint32_t hash, uint64_t mask[KW_BLOCK_WORDS]) {
    _mm256_storeu_si256((__m256i *)mask, lane_bits(hash));
}

/* C has no atomic vector load, and a plain one would be a data race with an add. The instruction
 * itself is sound: however it tears, each bit is either its old value or its new one. */
KW_ALWAYS_INLINE KERNEL_TARGET bool block_has(const uint64_t *block, uint32_t hash) {
    __m256i lanes;
    __asm__ volatile("vmovdqa %1, %0" : "=x"(lanes) : "m"(*(const __m256i *)block));
    return _mm256_testc_si256(lanes, lane_bits(hash)) != 0;
}

#include "filter/kernel_loops.h"

const kw_kernel *kw_avx2_kernel(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") ? &kernel : NULL;
}

#else

const kw_kernel *kw_avx2_kernel(void) {
    return NULL;
}

#endif
