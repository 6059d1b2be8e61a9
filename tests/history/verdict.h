/* Judges one lookup against the ledger. No verdict depends on how fast anything ran. */
#ifndef HISTORY_VERDICT_H
#define HISTORY_VERDICT_H

#include "ledger.h"

/* One key of one call: when it ran, and what it saw. */
typedef struct lookup {
    uint32_t key;
    uint32_t guard; /* never 0; a restarted instance is a new guard */
    uint32_t flags;
    bool gate_only;   /* kw_check, whose KW_OK says only that the row may exist */
    kw_instant began; /* before the call */
    kw_instant ended; /* after it */
    kw_status status;
    bool stale;
    uint32_t write; /* with a value: the write that made it, or 0 if it is no writer's value */
    kw_instant failure_ended; /* with an injected failure: when the call that met it ended, or 0 */
} lookup;

typedef enum verdict {
    VERDICT_FINE,
    VERDICT_WRONG_ABSENT,
    VERDICT_UNFLAGGED_OLD_VALUE,
    VERDICT_FUTURE_VALUE,
    VERDICT_OTHER_KEYS_VALUE,
    VERDICT_UNWRITTEN_VALUE,
    VERDICT_REMEMBERED_FAILURE,
    VERDICT_UNEXPECTED_STATUS
} verdict;

typedef struct judgement {
    verdict verdict;
    uint32_t owed;         /* the newest write that the lookup was owed */
    kw_instant owed_since; /* lookups like it that began after this were owed that write */
} judgement;

judgement judge(const ledger *ledger, kw_duration max_lag, const lookup *lookup);

const char *verdict_text(verdict verdict);

#endif
