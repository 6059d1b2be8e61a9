/* A guard's saved filter: a filter file with a note that says what it is of, and as of when. */
#ifndef KW_GATE_SNAPSHOT_H
#define KW_GATE_SNAPSHOT_H

#include "gate/follower.h"

typedef struct kw_snapshot_note {
    uint64_t identity;
    uint64_t keys;
    int64_t began; /* the scan, on the wall clock */
    kw_bytes cursor;
} kw_snapshot_note;

/* The cursor points into `stored`. */
kw_status kw_snapshot_note_parse(kw_bytes stored, kw_snapshot_note *note, kw_error *error);

/* Before the threads start: gives the saved filter to the gate and its cursor to the follower. A
 * file that cannot be used is logged, and the scan then does the job. */
void kw_snapshot_load(kw_follower *follower);

/* KW_BUSY if there is no whole filter to save. Failures are also counted and logged. */
kw_status kw_snapshot_save(kw_follower *follower, kw_error *error);

/* For a reset that the feed will not repeat to the next start. */
void kw_snapshot_discard(const kw_setup *setup);

#endif
