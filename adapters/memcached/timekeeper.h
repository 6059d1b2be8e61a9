/* Holds libmemcached's calls to their deadlines.
 *
 * libmemcached limits each wait on a socket, not the call, so a server that answers a little at a
 * time could keep a caller for ever. It has no hook between waits and does not show its sockets.
 * But it reads its limit afresh for each wait, so a thread keeps lowering that to the time left. */
#ifndef KW_MEMCACHED_TIMEKEEPER_H
#define KW_MEMCACHED_TIMEKEEPER_H

#include <keyweir/base.h>

#include <libmemcached/memcached.h>
#include <sys/queue.h>

typedef struct kw_timekeeper kw_timekeeper;

/* One client's work, from kw_timekeeper_watch until kw_timekeeper_release. */
typedef struct kw_watch {
    memcached_st *client;
    kw_instant deadline;
    LIST_ENTRY(kw_watch) link;
} kw_watch;

kw_status kw_timekeeper_open(kw_timekeeper **keeper, kw_error *error);
void kw_timekeeper_close(kw_timekeeper *keeper);

void kw_timekeeper_watch(kw_timekeeper *keeper, kw_watch *watch);
void kw_timekeeper_release(kw_timekeeper *keeper, kw_watch *watch);

/* With no time left, the client fails instead of waiting. */
void kw_memcached_limit_waits(memcached_st *client, kw_duration left);

#endif
