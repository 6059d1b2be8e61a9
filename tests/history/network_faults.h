#ifndef HISTORY_NETWORK_FAULTS_H
#define HISTORY_NETWORK_FAULTS_H

#include "injector.h"

#include "support/proxy.h"
#include "support/servers.h"

/* Either may be NULL. */
typedef struct network {
    test_proxy *database;
    test_proxy *cache;
} network;

/* Starts a proxy, and writes the server's URL through it. Does nothing if `server` is NULL. */
test_proxy *network_put_before(const test_server *server, char *url, size_t size);

void network_fill_deck(injector *injector, network *links);

#endif
