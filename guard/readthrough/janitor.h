/* The thread that removes dirty keys' entries and probes a cache that is down, so that neither the
 * follower nor a lookup has to wait for one. */
#ifndef KW_READTHROUGH_JANITOR_H
#define KW_READTHROUGH_JANITOR_H

#include "readthrough/store.h"

typedef struct kw_janitor {
    kw_store *store;
    kw_thread thread;
    atomic_bool stopping;
} kw_janitor;

/* Starts nothing if there is no cache. Wake it through the store's `upkeep`. */
kw_status kw_janitor_start(kw_janitor *janitor, kw_store *store, kw_error *error);

/* Makes a last, short try at the keys that are still dirty. */
void kw_janitor_stop(kw_janitor *janitor);

#endif
