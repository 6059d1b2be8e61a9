/* Commands for a test's own Redis servers, through redis-cli. */
#ifndef TEST_REDIS_CLI_H
#define TEST_REDIS_CLI_H

#include "support/servers.h"

#include <stdbool.h>

/* Runs one command a line, quoted as at redis-cli's prompt. Returns what it printed, less the final
 * line ends, valid until the thread's next call. It uses TLS with a server from redis_tls.h. */
const char *test_redis_cli(const test_server *server, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Runs a program to its end, with the same result as above. */
const char *test_program_output(const char *const *argv, const char *input);

/* Whether the command's output holds `part`. */
bool test_redis_says(const test_server *server, const char *command, const char *part);

/* Repeats the command until it does. Ends the test program if that takes a minute. */
void test_redis_await(const test_server *server, const char *command, const char *part);

/* For loops that wait for servers: pauses, and ends the test program a minute after the first call
 * with this `since`, which starts at 0. */
void test_redis_linger(long *since, const char *awaited);

/* A number from INFO, such as "connected_clients". */
long test_redis_info(const test_server *server, const char *name);

#endif
