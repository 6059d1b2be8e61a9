/* One round: a new database, cache and ledger, and a fleet that is checked until the round ends. */
#ifndef HISTORY_ROUND_H
#define HISTORY_ROUND_H

#include "cache_faults.h"

typedef struct setup {
    const char *name;
    database_kind database;
    cache_kind cache;
    bool stream_feed;
    uint32_t features;
} setup;

/* Lasts `seconds`, and longer if that is what it takes to inject every fault and to see enough of
 * everything. Adds to `total`, or ends the process with a report. Call it on the main thread. */
void round_run(const setup *setup, uint64_t seed, unsigned seconds, tally *total);

#endif
