/* One memcached server: its connections and its health.
 *
 * Each connection is a libmemcached client of this server alone. A client of several hides the
 * failure of one among the misses of the others, and lets a hung one tie up every connection. */
#ifndef KW_MEMCACHED_SERVER_H
#define KW_MEMCACHED_SERVER_H

#include "common/pool.h"
#include "timekeeper.h"
#include "url.h"

#include <keyweir/memcached.h>

#include <stdatomic.h>

typedef struct kw_memcached_server {
    kw_memcached_address address;
    kw_pool *pool;
    kw_timekeeper *keeper; /* borrowed */
    /* Both relaxed: they only decide whether a call is tried. */
    atomic_uint timeouts_in_a_row;
    _Atomic kw_instant next_probe;
} kw_memcached_server;

/* The use of one connection. It must stay where it is until it ends. */
typedef struct kw_memcached_session {
    kw_memcached_server *server;
    kw_watch watch;
} kw_memcached_session;

/* `server` has its address and keeper, and zeros. Close it with kw_pool_close. */
kw_status kw_memcached_server_open(kw_memcached_server *server, const kw_memcached_options *options,
                                   kw_error *error);

/* Fails at once if the server has been timing out, except for a probe now and then. */
kw_status kw_memcached_begin(kw_memcached_session *session, kw_memcached_server *server,
                             kw_instant deadline, kw_error *error);

/* An `outcome` other than MEMCACHED_SUCCESS becomes a failure, and closes the connection, which may
 * be out of step. */
kw_status kw_memcached_end(kw_memcached_session *session, memcached_return_t outcome,
                           kw_error *error);

#endif
