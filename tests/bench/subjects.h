/* The filters that race. Each has its own loops, so that it is called as its users would call it.
 */
#ifndef BENCH_SUBJECTS_H
#define BENCH_SUBJECTS_H

#include <keyweir/base.h>

KW_BEGIN_DECLS

/* Lookup loops give the number of keys that passed. */
typedef size_t (*subject_loop)(void *filter, const kw_bytes *keys, size_t count);

/* What a subject cannot do is NULL. */
typedef struct subject {
    const char *name;
    /* With at least `bits`, if it can be told so: none may lose for having less memory than ours.
     */
    void *(*open)(uint64_t capacity, double rate, uint64_t bits);
    void (*close)(void *filter);
    void (*clear)(void *filter);
    uint64_t (*bits)(void *filter);
    subject_loop add_each;
    subject_loop add_batch;
    subject_loop ask_each; /* one call for each key */
    subject_loop
        ask_inlined; /* compiled into the loop, which takes a header or link-time optimisation */
    subject_loop ask_batch;
} subject;

extern const subject keyweir_subject;
extern const subject libbloom_subject;
/* Not a filter: XXH3 and one random load from a table of `bits`, in huge pages as ours is. */
extern const subject floor_subject;

/* Boost.Bloom with one and with two blocks for a key. They are NULL if it was not found. */
extern const subject boost_one_block_subject __attribute__((weak));
extern const subject boost_two_blocks_subject __attribute__((weak));

KW_END_DECLS

#endif
