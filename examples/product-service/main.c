/* A product service behind a keyweir guard. service.c sets the guard up, and products.c uses it. */
#include "http.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Before anything is served there is nothing to finish, and the database rolls a seeding back. */
static void leave_at_once(int signal_number) {
    (void)signal_number;
    _exit(EXIT_SUCCESS);
}

static kw_status serve_until_signalled(http_server *server, service *products, kw_error *error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* the server's threads inherit this */

    kw_status status = http_start(server, products, error);
    if (status != KW_OK) {
        return status;
    }
    printf("listening on %s\n", server->url);
    fflush(stdout);
    int received;
    sigwait(&signals, &received);

    service_log("stopping");
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL); /* a second signal does not wait */
    if (!http_stop(server)) {
        /* A guard must not be closed under a call, such as the wait for a very long rebuild. */
        service_log("leaving requests that did not finish in time");
        _exit(EXIT_SUCCESS);
    }
    return KW_OK;
}

int main(int argc, char **argv) {
    flags given = flags_parse(argc, argv);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, leave_at_once);
    signal(SIGTERM, leave_at_once);

    http_server server;
    service products = {0};
    kw_error error;
    /* The port comes first, so that one that is taken is found before a long seeding. */
    kw_status status = http_listen(&server, given.host, given.port, &error);
    if (status == KW_OK) {
        status = service_open(&products, &given, &error);
    }
    if (status == KW_OK) {
        status = serve_until_signalled(&server, &products, &error);
    }
    service_close(&products);
    if (status != KW_OK) {
        service_log(error.message);
        return status == KW_ERR_INVALID ? EXIT_USAGE : EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
