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

/* Before the threads start: makes the saved filter the current one, and sets the cursor that it was
 * saved with. A file that cannot be used is logged, and the scan then does the job. */
void kw_snapshot_load(kw_snapshot *snapshot, kw_cursor *cursor);

/* KW_BUSY if there is no complete filter to save. Failures are also counted and logged. */
kw_status kw_snapshot_save(kw_snapshot *snapshot, kw_error *error);

/* Removes the file, and what a save that is under way would leave. */
void kw_snapshot_discard(kw_snapshot *snapshot);

#endif
