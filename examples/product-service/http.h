/* The HTTP server: its socket, its threads, request bodies and shutdown. */
#ifndef SERVICE_HTTP_H
#define SERVICE_HTTP_H

#include "service.h"

#include <stdatomic.h>

typedef struct http_server {
    int socket;
    char url[300];
    bool on_loopback;
    service *service;
    struct MHD_Daemon *daemon;
    atomic_bool stopping;
    atomic_int open_requests;   /* from their headers to the end of their reply */
    atomic_int routed_requests; /* of those, the ones that may be calling the guard */
} http_server;

/* Connections wait in the backlog until http_start. */
kw_status http_listen(http_server *server, const char *host, uint16_t port, kw_error *error);
kw_status http_start(http_server *server, service *products, kw_error *error);

/* Refuses new requests and lets those under way finish. False if one did not in time, and so is
 * still using the service. */
bool http_stop(http_server *server);

#endif
