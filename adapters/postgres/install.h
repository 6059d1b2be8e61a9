#ifndef KW_POSTGRES_INSTALL_H
#define KW_POSTGRES_INSTALL_H

#include "change_log.h"

/* Installs, repairs or upgrades. Writers queue behind DDL that waits for a lock, so it waits for
 * no longer than `patience`, and then fails with KW_ERR_TIMEOUT. */
kw_status kw_pg_install(const kw_pg_log *log, kw_pg_connection *connection, kw_duration patience,
                        kw_instant deadline, kw_error *error);

#define KW_PG_INSTALL_PATIENCE KW_SECONDS(5)
#define KW_PG_REPAIR_PATIENCE KW_MILLISECONDS(250)

#endif
