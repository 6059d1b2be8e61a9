/* The loops of a blocked filter, compiled once for each instruction set. A kernel's file defines
 * the following, and then includes this one to get `kernel`:
 *
 *   KERNEL_NAME, KERNEL_TARGET     its name, and the attribute that enables its instructions
 *   block_has(block, hash)         whether the block has the hash's bits; others may be adding
 *   block_mask(hash, mask)         those bits, as the block's four words */
#include "filter/blocked.h"

#define KERNEL_INLINE KW_ALWAYS_INLINE KERNEL_TARGET
/* Flattening pulls XXH3 in, so that a short key makes no call. */
#define KERNEL_ENTRY static KERNEL_TARGET __attribute__((flatten))
/* What is rare stays out of line, so that the common path saves no registers. */
#define KERNEL_APART static KERNEL_TARGET __attribute__((noinline))

/* Keys whose blocks are prefetched before the first of them is read. */
#define BATCH 128U

KERNEL_INLINE uint64_t hash_key(const kw_filter *filter, const void *key, size_t length) {
    return __builtin_expect(length <= KW_SHORT_KEY, 1)
               ? kw_hash64_short(&filter->hasher, key, length)
               : kw_hash64(&filter->hasher, key, length);
}

/* The first stage takes the hash as it is, so a rejection pays for no more mixing. */
KERNEL_INLINE uint64_t stage_hash(kw_hash hash, uint32_t stage) {
    return stage == 0 ? hash.low : kw_scramble(hash.high + stage * UINT64_C(0x9e3779b97f4a7c15));
}

KERNEL_INLINE bool stage_has(const kw_filter *filter, uint32_t stage, kw_hash hash) {
    const uint64_t own = stage_hash(hash, stage);
    return block_has(kw_block_of(filter, stage, own), (uint32_t)own);
}

KERNEL_INLINE void prefetch_stage(const kw_filter *filter, uint32_t stage, kw_hash hash) {
    __builtin_prefetch(kw_block_of(filter, stage, stage_hash(hash, stage)));
}

KERNEL_INLINE kw_hash widen(uint64_t hash) {
    return (kw_hash){hash, hash};
}

KERNEL_APART bool later_stages_have(const kw_filter *filter, kw_hash hash) {
    for (uint32_t stage = 1; stage < filter->shape.probes; stage++) {
        if (!stage_has(filter, stage, hash)) {
            return false;
        }
    }
    return true;
}

KERNEL_ENTRY bool test(const kw_filter *filter, kw_hash hash) {
    if (__builtin_expect(!stage_has(filter, 0, hash), 1)) {
        return false;
    }
    return later_stages_have(filter, hash);
}

KERNEL_APART bool may_contain_long(const kw_filter *filter, const void *key, size_t length) {
    return test(filter, widen(kw_hash64(&filter->hasher, key, length)));
}

KERNEL_ENTRY bool may_contain(const kw_filter *filter, const void *key, size_t length) {
    if (__builtin_expect(length > KW_SHORT_KEY, 0)) {
        return may_contain_long(filter, key, length);
    }
    return test(filter, widen(kw_hash64_short(&filter->hasher, key, length)));
}

/* Goes stage by stage over the keys that are still in the running, without a branch on any answer:
 * a mispredicted one would wait for memory. */
KERNEL_INLINE void test_batch(const kw_filter *filter, const kw_bytes *keys, size_t count,
                              bool *answers) {
    uint64_t hashes[BATCH];
    uint8_t running[BATCH];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_key(filter, keys[i].data, keys[i].length);
        prefetch_stage(filter, 0, widen(hashes[i]));
    }
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        answers[i] = stage_has(filter, 0, widen(hashes[i]));
        running[left] = (uint8_t)i;
        left += answers[i];
    }
    for (uint32_t stage = 1; stage < filter->shape.probes; stage++) {
        const size_t entered = left;
        for (size_t i = 0; i < entered; i++) {
            prefetch_stage(filter, stage, widen(hashes[running[i]]));
        }
        left = 0;
        for (size_t i = 0; i < entered; i++) {
            const uint8_t key = running[i];
            answers[key] = stage_has(filter, stage, widen(hashes[key]));
            running[left] = key;
            left += answers[key];
        }
    }
}

KERNEL_ENTRY void may_contain_many(const kw_filter *filter, const kw_bytes *keys, size_t count,
                                   bool *answers) {
    for (size_t done = 0; done < count; done += BATCH) {
        test_batch(filter, keys + done, count - done < BATCH ? count - done : BATCH,
                   answers + done);
    }
}

KERNEL_INLINE void prefetch_stages(const kw_filter *filter, kw_hash hash) {
    for (uint32_t stage = 0; stage < filter->shape.probes; stage++) {
        prefetch_stage(filter, stage, hash);
    }
}

/* Whether the key was new. With `shared`, a block that has the bits is not written, so adding a
 * known key takes no cache line from the readers. */
KERNEL_INLINE bool set_stages(kw_filter *filter, kw_hash hash, bool shared) {
    bool was_new = false;
    for (uint32_t stage = 0; stage < filter->shape.probes; stage++) {
        const uint64_t own = stage_hash(hash, stage);
        uint64_t *const block = kw_block_of(filter, stage, own);
        if (shared && block_has(block, (uint32_t)own)) {
            continue;
        }
        was_new = true;
        uint64_t mask[KW_BLOCK_WORDS];
        block_mask((uint32_t)own, mask);
        for (uint32_t i = 0; i < KW_BLOCK_WORDS; i++) {
            if (shared) {
                kw_word_set(&block[i], mask[i]);
            } else {
                block[i] |= mask[i];
            }
        }
    }
    return was_new;
}

KERNEL_ENTRY bool add_hash(kw_filter *filter, kw_hash hash) {
    /* An atomic write holds back later loads, so ask for every block first. */
    prefetch_stages(filter, hash);
    return set_stages(filter, hash, true);
}

KERNEL_ENTRY kw_status add(kw_filter *filter, const void *key, size_t length, bool *was_new,
                           kw_error *error) {
    (void)error;
    const bool added = add_hash(filter, widen(hash_key(filter, key, length)));
    if (was_new != NULL) {
        *was_new = added;
    }
    return KW_OK;
}

KERNEL_INLINE void add_batches(kw_filter *filter, const kw_bytes *keys, size_t count, bool *was_new,
                               bool shared) {
    uint64_t hashes[BATCH];
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t batch = count - done < BATCH ? count - done : BATCH;
        for (size_t i = 0; i < batch; i++) {
            hashes[i] = hash_key(filter, keys[done + i].data, keys[done + i].length);
            prefetch_stages(filter, widen(hashes[i]));
        }
        for (size_t i = 0; i < batch; i++) {
            const bool added = set_stages(filter, widen(hashes[i]), shared);
            if (was_new != NULL) {
                was_new[done + i] = added;
            }
        }
    }
}

KERNEL_ENTRY kw_status add_many(kw_filter *filter, const kw_bytes *keys, size_t count,
                                bool *was_new, kw_error *error) {
    (void)error;
    add_batches(filter, keys, count, was_new, true);
    return KW_OK;
}

KERNEL_ENTRY void add_many_exclusive(kw_filter *filter, const kw_bytes *keys, size_t count) {
    add_batches(filter, keys, count, NULL, false);
}

static const kw_kernel kernel = {
    .name = KERNEL_NAME,
    .calls = {may_contain, may_contain_many, add, add_many},
    .add_many_exclusive = add_many_exclusive,
    .test = test,
    .add = add_hash,
};
