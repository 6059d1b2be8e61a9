/* Turns a log's entries into the keys that a poll delivers.
 *
 * Triggers log only the values of columns. A key expression or a dependency's query is worked out
 * here, in the poll's snapshot, so it can neither slow a write nor make one fail. */
#ifndef KW_SQLITE_CHANGES_H
#define KW_SQLITE_CHANGES_H

#include "expression.h"
#include "keys.h"
#include "log.h"

typedef struct kw_sqlite_decoder {
    const kw_sqlite_table *table;
    kw_sqlite_keys keys;
    kw_sqlite_expression expression; /* if the key is one */
    kw_sqlite_key_room room;
} kw_sqlite_decoder;

/* Delivers a page of the changes after `last`, which the log has just read, and moves `last` on.
 * Sets the poll's outcome, which is KW_POLL_GAP if some change cannot be told. */
kw_status kw_sqlite_deliver(kw_sqlite_decoder *decoder, kw_sqlite_log *log, kw_poll *poll,
                            kw_sqlite_entry *last, kw_error *error);

/* Describes a status that one of the poll's callbacks returned. */
kw_status kw_sqlite_poll_stopped(const kw_sqlite_table *table, kw_status status, kw_error *error);

#endif
