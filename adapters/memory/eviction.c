#include "eviction.h"

#include <stdlib.h>

enum { TRIAL, PROVEN };

#define PROVEN_BYTES_PER_TRIAL_BYTE 9
#define BUDGET_BYTES_PER_GHOST 256
#define MOST_GHOSTS ((size_t)1 << 24)
/* Bounds the work of one eviction when nearly every entry is being read. */
#define MOST_REPRIEVES 4096

bool kw_eviction_open(kw_eviction *eviction, size_t max_bytes) {
    TAILQ_INIT(&eviction->queues[TRIAL]);
    TAILQ_INIT(&eviction->queues[PROVEN]);
    const size_t wanted = max_bytes / BUDGET_BYTES_PER_GHOST;
    eviction->ghost_count = wanted < MOST_GHOSTS ? wanted : MOST_GHOSTS;
    eviction->ghosts = calloc(eviction->ghost_count, sizeof(kw_ghost));
    return eviction->ghosts != NULL;
}

void kw_eviction_close(kw_eviction *eviction) {
    free(eviction->ghosts);
}

size_t kw_eviction_bytes(const kw_eviction *eviction) {
    return eviction->queue_bytes[TRIAL] + eviction->queue_bytes[PROVEN] +
           eviction->ghost_count * sizeof(kw_ghost);
}

static kw_ghost *ghost_of(const kw_eviction *eviction, const kw_memory_entry *entry) {
    return &eviction->ghosts[(uint32_t)entry->hash % eviction->ghost_count];
}

static uint32_t fingerprint_of(const kw_memory_entry *entry) {
    return (uint32_t)(entry->hash >> 32);
}

void kw_eviction_remember(kw_eviction *eviction, const kw_memory_entry *entry) {
    *ghost_of(eviction, entry) = (kw_ghost){fingerprint_of(entry), eviction->departures++};
}

/* Soon enough that a cache of this size could have kept it. */
static bool comes_back_soon(const kw_eviction *eviction, const kw_memory_entry *entry) {
    const kw_ghost *ghost = ghost_of(eviction, entry);
    return ghost->fingerprint == fingerprint_of(entry) &&
           eviction->departures - ghost->departure <= eviction->entry_count;
}

static void enqueue(kw_eviction *eviction, kw_memory_entry *entry, bool proven, unsigned hits) {
    entry->proven = proven;
    kw_entry_set_hits(entry, hits);
    TAILQ_INSERT_TAIL(&eviction->queues[proven], entry, queued);
    eviction->queue_bytes[proven] += kw_entry_cost(entry);
    eviction->entry_count++;
}

void kw_eviction_enter(kw_eviction *eviction, kw_memory_entry *entry,
                       const kw_memory_entry *replaced) {
    if (replaced != NULL) {
        enqueue(eviction, entry, replaced->proven, kw_entry_hits(replaced));
    } else {
        enqueue(eviction, entry, comes_back_soon(eviction, entry), 0);
    }
}

void kw_eviction_leave(kw_eviction *eviction, kw_memory_entry *entry) {
    TAILQ_REMOVE(&eviction->queues[entry->proven], entry, queued);
    eviction->queue_bytes[entry->proven] -= kw_entry_cost(entry);
    eviction->entry_count--;
}

static kw_memory_entry *next_candidate(const kw_eviction *eviction, kw_instant now) {
    kw_memory_entry *trial = TAILQ_FIRST(&eviction->queues[TRIAL]);
    kw_memory_entry *proven = TAILQ_FIRST(&eviction->queues[PROVEN]);
    if (trial == NULL || proven == NULL) {
        return trial != NULL ? trial : proven;
    }
    const bool trial_is_full =
        eviction->queue_bytes[TRIAL] >= eviction->queue_bytes[PROVEN] / PROVEN_BYTES_PER_TRIAL_BYTE;
    return trial_is_full && proven->expiry > now ? trial : proven;
}

kw_memory_entry *kw_eviction_choose(kw_eviction *eviction, kw_instant now) {
    for (unsigned reprieves = 0;; reprieves++) {
        kw_memory_entry *entry = next_candidate(eviction, now);
        if (entry == NULL || entry->expiry <= now) {
            return entry;
        }
        const unsigned hits = kw_entry_hits(entry);
        if (hits == 0 || reprieves == MOST_REPRIEVES) {
            if (!entry->proven) {
                kw_eviction_remember(eviction, entry);
            }
            return entry;
        }
        kw_eviction_leave(eviction, entry);
        enqueue(eviction, entry, true, entry->proven ? hits - 1 : 0);
    }
}
