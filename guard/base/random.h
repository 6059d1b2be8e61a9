#ifndef KW_BASE_RANDOM_H
#define KW_BASE_RANDOM_H

#include <keyweir/base.h>

/* From the kernel, so that outsiders cannot predict it. */
kw_status kw_random_seed(uint64_t *seed, kw_error *error);

/* Turns a counter into well-spread bits, one to one (the SplitMix64 finaliser). */
static inline uint64_t kw_scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* `span`, give or take `percent`, as `counter` chooses. KW_FOREVER stays as it is. */
kw_duration kw_jitter(kw_duration span, uint32_t percent, uint64_t counter);

#endif
