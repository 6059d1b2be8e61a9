/* A guard's saved filter: a filter file with a note that says what it is of, and as of when. */
#ifndef KW_GATE_SNAPSHOT_H
#define KW_GATE_SNAPSHOT_H

#include "gate/generations.h"

typedef struct kw_snapshot {
    kw_setup *setup;
    kw_generations *generations;
    kw_trust *trust;
    _Atomic uint64_t discards;
} kw_snapshot;

typedef struct kw_snapshot_note {
    uint64_t identity;
    uint64_t keys;
    int64_t began; /* the scan, on the wall clock */
    kw_bytes cursor;
} kw_snapshot_note;

/* The cursor points into `stored`. */
kw_status kw_snapshot_note_parse(kw_bytes stored, kw_snapshot_note *note, kw_error *error);

void kw_snapshot_init(kw_snapshot *snapshot, kw_setup *setup, kw_generations *generations,
                      kw_trust *trust);

/* Checks that a filter which was read back is of this guard's kind. Sets the cursor that it was
 * stored with, and when its scan began, which may be in the future if another clock is ahead. */
kw_status kw_snapshot_check(const kw_setup *setup, const kw_loaded_generation *loaded,
                            kw_cursor *cursor, kw_instant *began, kw_error *error);

/* Before the threads start: makes the saved filter the current one, and sets the cursor that it was
 * saved with. A file that cannot be used is logged, and the scan then does the job. */
void kw_snapshot_load(kw_snapshot *snapshot, kw_cursor *cursor);

typedef struct kw_snapshot_copy {
    void *bytes; /* the caller frees it, even after a failure */
    size_t length;
    uint64_t generation;
} kw_snapshot_copy;

/* Stores the current filter in `copy`, or in the file if that is NULL. KW_BUSY if it is not
 * complete. */
kw_status kw_snapshot_write(kw_snapshot *snapshot, kw_snapshot_copy *copy, kw_error *error);

/* Writes the file, and counts and logs a failure. */
kw_status kw_snapshot_save(kw_snapshot *snapshot, kw_error *error);

/* Removes the file, and what a save that is under way would leave. */
void kw_snapshot_discard(kw_snapshot *snapshot);

static inline uint64_t kw_snapshot_discards(const kw_snapshot *snapshot) {
    return snapshot->discards;
}

#endif
