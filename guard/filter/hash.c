#include "filter/hash.h"

void kw_hasher_init(kw_hasher *hasher, uint64_t seed) {
    hasher->seed = seed;
    XXH3_generateSecret_fromSeed(hasher->secret, seed);
}

/* For long keys XXH3 turns the seed into a secret on every call; ours is ready. */
uint64_t kw_hash64(const kw_hasher *hasher, const void *key, size_t length) {
    return length > XXH3_MIDSIZE_MAX
               ? XXH3_64bits_withSecret(key, length, hasher->secret, sizeof hasher->secret)
               : XXH3_64bits_withSeed(key, length, hasher->seed);
}

kw_hash kw_hash128(const kw_hasher *hasher, const void *key, size_t length) {
    const XXH128_hash_t hash =
        length > XXH3_MIDSIZE_MAX
            ? XXH3_128bits_withSecret(key, length, hasher->secret, sizeof hasher->secret)
            : XXH3_128bits_withSeed(key, length, hasher->seed);
    return (kw_hash){hash.low64, hash.high64};
}
