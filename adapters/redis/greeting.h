/* Makes a connection that is ready for commands: logged in, and to the right kind of server. */
#ifndef KW_REDIS_GREETING_H
#define KW_REDIS_GREETING_H

#include "node.h"

/* Runs on a thread of the node's pool. */
kw_status kw_redis_connect(kw_redis_node *node, kw_instant deadline,
                           kw_redis_connection **connection, kw_error *error);

#endif
