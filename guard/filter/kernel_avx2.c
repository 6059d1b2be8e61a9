#include "filter/block_avx2.h"

#ifdef __x86_64__

#define KERNEL_NAME "avx2"
#define KERNEL_TARGET KW_AVX2

KW_ALWAYS_INLINE KERNEL_TARGET void block_mask(uint32_t hash, uint64_t mask[KW_BLOCK_WORDS]) {
    _mm256_storeu_si256((__m256i *)mask, kw_avx2_lane_bits(hash));
}

KW_ALWAYS_INLINE KERNEL_TARGET bool block_has(const uint64_t *block, uint32_t hash) {
    return kw_avx2_block_has(block, kw_avx2_lane_bits(hash));
}

#include "filter/kernel_loops.h"

const kw_kernel *kw_avx2_kernel(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") ? &kernel : NULL;
}

#ifdef __AVX2__
bool kw_native_may_contain(const kw_filter *filter, const void *key, size_t length) {
    return __builtin_expect(filter->kernel == &kernel, 1)
               ? may_contain(filter, key, length)
               : filter->calls.may_contain(filter, key, length);
}
#endif

#else

const kw_kernel *kw_avx2_kernel(void) {
    return NULL;
}

#endif
