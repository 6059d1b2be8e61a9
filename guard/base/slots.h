/* A slot of its own for each thread in each guard, so that a lookup can count itself and say "I am
 * reading the filter" without writing a cache line that another thread writes. */
#ifndef KW_BASE_SLOTS_H
#define KW_BASE_SLOTS_H

#include "base/sync.h"

#include <keyweir/stats.h>

#include <stdalign.h>
#include <stdatomic.h>

/* Threads past this many at a time share slot 0, and pay for atomic instructions and a lock. */
#define KW_SLOT_COUNT 16384

#define KW_COUNTER_NAME_(name, help) KW_COUNTER_##name,
typedef enum kw_counter { KW_COUNTERS(KW_COUNTER_NAME_) KW_COUNTER_COUNT } kw_counter;

typedef struct kw_slot {
    alignas(KW_CACHE_LINE) _Atomic uint64_t reads; /* odd during a read */
    _Atomic uint64_t counters[KW_COUNTER_COUNT];
} kw_slot;

typedef struct kw_slots {
    kw_slot *all;              /* mapped; only the pages of threads that have come by take memory */
    atomic_bool readers_fence; /* the kernel cannot fence them on the writer's behalf */
    uint32_t forks;            /* kw_fork_count when they were made */
} kw_slots;

/* The calling thread's slot in every guard; 0 until it has claimed one. */
extern _Thread_local uint32_t kw_slot_number
    __attribute__((visibility("hidden"), tls_model("initial-exec")));

/* How many forks lie between the first guard's process and this one. */
extern uint32_t kw_fork_count __attribute__((visibility("hidden")));

kw_status kw_slots_init(kw_slots *slots, kw_error *error);
void kw_slots_destroy(kw_slots *slots);

/* Returns the number claimed, or 0 if all are taken. It is given back when the thread ends. */
uint32_t kw_slot_claim(void);

/* NULL if the thread has to share. */
static inline kw_slot *kw_slots_own(const kw_slots *slots) {
    const uint32_t number =
        __builtin_expect(kw_slot_number != 0, 1) ? kw_slot_number : kw_slot_claim();
    return number != 0 ? &slots->all[number] : NULL;
}

/* Returns the new value of the calling thread's part of the counter. */
static inline uint64_t kw_slots_add(const kw_slots *slots, kw_slot *own, kw_counter counter,
                                    uint64_t amount) {
    if (own == NULL) {
        return amount + atomic_fetch_add(&slots->all[0].counters[counter], amount);
    }
    const uint64_t sum =
        amount + atomic_load_explicit(&own->counters[counter], memory_order_relaxed);
    atomic_store_explicit(&own->counters[counter], sum, memory_order_relaxed);
    return sum;
}

uint64_t kw_slots_total(const kw_slots *slots, kw_counter counter);

/* A pointer loaded (seq_cst) between these two stays valid until the second. The store here must
 * not pass that load: kw_slots_await_readers has the kernel fence every running thread, which
 * leaves only the compiler to be held back. */
static inline uint64_t kw_read_begin(const kw_slots *slots, kw_slot *own) {
    const uint64_t reads = atomic_load_explicit(&own->reads, memory_order_relaxed) + 1;
    atomic_store_explicit(&own->reads, reads, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&slots->readers_fence, memory_order_relaxed), 0)) {
        atomic_store(&own->reads, reads);
    }
    return reads;
}

static inline void kw_read_end(kw_slot *own, uint64_t reads) {
    atomic_store_explicit(&own->reads, reads + 1, memory_order_release);
}

/* After a pointer has been replaced, waits until no thread can still be using the old one. False
 * if that cannot be known, which happens at most once; the old object must then be left alone. */
bool kw_slots_await_readers(kw_slots *slots);

#endif
