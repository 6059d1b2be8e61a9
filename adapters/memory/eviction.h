/* Chooses what to evict, by S3-FIFO. For one thread at a time.
 *
 *     new --> [ trial: a tenth ] --was read--> [ proven ] --was read--> goes round again
 *                    |                          ^     |
 *                not read --> ghost --comes back'     not read --> evicted
 *
 * A scan reads each key once, so it passes through the trial queue and displaces nothing else. */
#ifndef KW_MEMORY_EVICTION_H
#define KW_MEMORY_EVICTION_H

#include "entry.h"

/* What is left of an entry that went a short while ago. */
typedef struct kw_ghost {
    uint32_t fingerprint;
    uint32_t departure; /* the value of `departures` then */
} kw_ghost;

typedef struct kw_eviction {
    TAILQ_HEAD(kw_entry_queue, kw_memory_entry) queues[2]; /* by `proven`; oldest first */
    size_t queue_bytes[2];
    size_t entry_count;
    kw_ghost *ghosts; /* one place for each hash; a newcomer overwrites */
    size_t ghost_count;
    uint32_t departures; /* wraps */
} kw_eviction;

/* For zeroed memory. False if there is no memory. Close it once it has no entries. */
bool kw_eviction_open(kw_eviction *eviction, size_t max_bytes);
void kw_eviction_close(kw_eviction *eviction);

/* Its entries and its ghosts. */
size_t kw_eviction_bytes(const kw_eviction *eviction);

/* The entry takes over the standing of `replaced`, which may be NULL. */
void kw_eviction_enter(kw_eviction *eviction, kw_memory_entry *entry,
                       const kw_memory_entry *replaced);
void kw_eviction_leave(kw_eviction *eviction, kw_memory_entry *entry);

/* Lets the entry's key skip the trial if it comes back soon. */
void kw_eviction_remember(kw_eviction *eviction, const kw_memory_entry *entry);

/* The entry that should go next, which has not left yet, or NULL if there is none. */
kw_memory_entry *kw_eviction_choose(kw_eviction *eviction, kw_instant now);

#endif
