/* How a key becomes bits. Saved filters depend on every detail here.
 *
 * A blocked filter uses the 64-bit XXH3, which takes about half the multiplications of the 128-bit
 * one, in a lookup that is mostly hashing. That is safe because two keys with one hash make a false
 * positive, never a false negative; planning allows for chance collisions; and the known crafted
 * pairs collide under about one seed in 1,400, which is no better than trying random keys against a
 * 0.1% filter. The other kinds use 128 bits, so that they reach any rate at any size. */
#ifndef KW_FILTER_HASH_H
#define KW_FILTER_HASH_H

#include "base/random.h"

#include <xxhash.h>

#define KW_ALWAYS_INLINE static inline __attribute__((always_inline))

/* Up to this length XXH3 is short enough to inline. */
#define KW_SHORT_KEY 128U
/* Up to this length, hashing fits in the registers that a function need not save. */
#define KW_FEW_REGISTERS_KEY 32U

typedef struct kw_hasher {
    uint64_t seed;
    uint8_t secret[XXH3_SECRET_DEFAULT_SIZE]; /* XXH3's constants with the seed worked in */
} kw_hasher;

typedef struct kw_hash {
    uint64_t low;
    uint64_t high;
} kw_hash;

void kw_hasher_init(kw_hasher *hasher, uint64_t seed);

/* XXH3_64bits_withSeed and XXH3_128bits_withSeed. */
uint64_t kw_hash64(const kw_hasher *hasher, const void *key, size_t length);
kw_hash kw_hash128(const kw_hasher *hasher, const void *key, size_t length);

/* kw_hash64 for at most KW_SHORT_KEY bytes. From 17 bytes on, all that XXH3 does with a seed is to
 * add it to its constants, so the prepared secret gives the same hash in fewer instructions. */
KW_ALWAYS_INLINE uint64_t kw_hash64_short(const kw_hasher *hasher, const void *key, size_t length) {
    if (length > KW_SHORT_KEY) {
        __builtin_unreachable();
    }
    return length > 16 ? XXH3_64bits_withSecret(key, length, hasher->secret, sizeof hasher->secret)
                       : XXH3_64bits_withSeed(key, length, hasher->seed);
}

/* The hash's `index`th draw. Without the scrambling, draws would be evenly spaced, and a small
 * filter would miss a low rate by orders of magnitude. */
static inline uint64_t kw_draw(kw_hash hash, uint32_t index) {
    return kw_scramble(hash.low + index * (hash.high | 1));
}

/* Maps `bits` evenly onto [0, count) by its top end, without dividing. */
KW_ALWAYS_INLINE uint64_t kw_scale(uint64_t bits, uint64_t count) {
    return XXH_mult64to128(bits, count).high64;
}

#endif
