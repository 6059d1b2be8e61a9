/* Stands between an instance's guard and its real adapters. It delays calls at random to widen
 * races, fails them while a fault says so, and tells the ledger when a publish has succeeded. */
#ifndef HISTORY_MEDDLER_H
#define HISTORY_MEDDLER_H

#include "world.h"

/* The kw_call.context of every lookup. */
typedef struct caller {
    dice dice;
    uint32_t failure; /* numbers the failure that was injected into this call, if one was */
} caller;

/* Returns adapters that pass calls on to `real`. Once in a process. */
adapters meddle(const adapters *real, world *world, seat *seat, dice dice);

uint32_t meddler_completed_scans(void);

/* Call it after each lookup, so that a failure which outlives its call is recognised. */
void meddler_call_ended(caller *caller, kw_instant ended);
/* When the call ended into which this failure was injected; 0 if it has not, or there is none. */
kw_instant meddler_failure_ended(const kw_error *error);

/* Publishes, and records that the writes which those keys had committed are in the feed. */
kw_status publish_and_record(ledger *ledger, const kw_feed *feed, const kw_bytes *keys,
                             size_t count, kw_change change, kw_instant deadline, kw_error *error);

#endif
