/* Real servers on private loopback ports. A failure to start one ends the test program with a
 * message. Servers die with the process that started them; start them from its main thread. */
#ifndef TEST_SERVERS_H
#define TEST_SERVERS_H

#include <sys/types.h>

typedef struct test_server {
    pid_t pid; /* 0 while it is down */
    int port;
    char directory[256]; /* private; the server's working directory, with its log */
    char url[320];       /* what the matching adapter takes */
    char **argv;
    int is_postgres;
} test_server;

/* A new private directory, removed when the process exits. The string is never freed by callers. */
const char *test_directory(void);
int test_free_port(void);

/* Each returns once the server accepts work. `extra` is NULL or a NULL-ended list of arguments. */
test_server *test_redis_start(const char *const *extra);
test_server *test_memcached_start(const char *const *extra);
/* A new cluster with trust authentication, run as an unprivileged user when the tests are root. */
test_server *test_postgres_start(const char *const *extra);
/* Any program that listens on `port`, such as redis-sentinel or the product service. */
test_server *test_program_start(const char *const *argv, int port);

void test_server_kill(test_server *server);    /* SIGKILL, and waits for it */
void test_server_restart(test_server *server); /* same port, directory and arguments */
void test_server_pause(test_server *server);   /* SIGSTOP; returns once it has stopped */
void test_server_resume(test_server *server);
void test_server_stop(test_server *server); /* ends it and frees the handle; takes NULL */

#endif
