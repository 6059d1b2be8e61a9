/* Writes changes to the log on request. */
#ifndef KW_SQLITE_RECORD_H
#define KW_SQLITE_RECORD_H

#include "connection.h"
#include "table.h"

/* One transaction, on a connection that is not between a begin and its end. */
kw_status kw_sqlite_record(kw_sqlite_connection *connection, const kw_sqlite_table *table,
                           const kw_bytes *keys, size_t count, kw_change change, kw_error *error);

#endif
