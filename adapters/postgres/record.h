/* Changes that no trigger saw. */
#ifndef KW_POSTGRES_RECORD_H
#define KW_POSTGRES_RECORD_H

#include "change_log.h"

/* Writes to the log what kw_feed.publish is given. */
kw_status kw_pg_record(const kw_pg_log *log, kw_pg_connection *connection, const kw_bytes *keys,
                       size_t count, kw_change change, kw_instant deadline, kw_error *error);

#endif
