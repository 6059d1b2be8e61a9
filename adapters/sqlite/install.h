/* The change log's place in the schema: its table and its three triggers. Databases keep them
 * across releases, so their text is a format: docs/sqlite.md. */
#ifndef KW_SQLITE_INSTALL_H
#define KW_SQLITE_INSTALL_H

#include "connection.h"

/* For sqlite3_mprintf, with the names of the table and its key column. */
#define KW_SQLITE_LOG "\"keyweir:%w:%w\""
/* Milliseconds since 1970, in SQL that any SQLite can run. */
#define KW_SQLITE_NOW "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"

/* KW_OK if every write is being logged. KW_ABSENT, with the cause in `error`, if not. */
kw_status kw_sqlite_check_installed(kw_sqlite_connection *connection, kw_error *error);

/* Installs unless all is intact. Takes a connection that is not reading, and disconnects it. */
kw_status kw_sqlite_install(kw_sqlite_connection *connection, kw_error *error);

/* A number that changes whenever a trigger may have been away, even if it is back. */
kw_status kw_sqlite_schema_epoch(kw_sqlite_connection *connection, int64_t *epoch, kw_error *error);

#endif
