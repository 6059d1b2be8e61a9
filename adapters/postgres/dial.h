/* Getting a connection: to the primary among a URL's hosts, by itself or from a pool. */
#ifndef KW_POSTGRES_DIAL_H
#define KW_POSTGRES_DIAL_H

#include "connection.h"

#include "common/pool.h"

/* Each host gets the URL's connect_timeout or a default, and one that was silent is tried last. */
kw_status kw_pg_connect(kw_pg_connection *connection, const char *url, kw_instant deadline,
                        kw_error *error);

/* Settings for a pool of such connections, but for its limits. The URL must outlive the pool. */
kw_pool_settings kw_pg_pool_settings(char *url);

typedef kw_status kw_pg_work_fn(void *argument, kw_pg_connection *connection, kw_error *error);

/* Does the work on a connection of the pool. One that died while idle, or whose statements predate
 * a change of a result's type, says nothing about a new one, so the work then gets a second try. */
kw_status kw_pg_use(kw_pool *pool, kw_instant deadline, kw_pg_work_fn *work, void *argument,
                    kw_error *error);

#endif
