/* A primary and its replica, watched by three sentinels. */
#ifndef TEST_REDIS_SENTINEL_H
#define TEST_REDIS_SENTINEL_H

#include "support/servers.h"

#include <stdbool.h>

enum { TEST_SENTINELS = 3 };

typedef struct test_sentinel_group {
    test_server *primary;
    test_server *replica;
    test_server *sentinels[TEST_SENTINELS];
    char url[320]; /* its primary's name is "main" */
} test_sentinel_group;

/* Returns once the replica is in step. For `tls`, see redis_tls.h. */
test_sentinel_group *test_sentinel_start(bool tls);
void test_sentinel_stop(test_sentinel_group *group);

/* Has the sentinels promote the replica, and returns once they all name it. The old primary takes
 * the replica's place in the struct. If it is running, it stays a primary for some seconds. */
void test_sentinel_promote(test_sentinel_group *group);
/* Makes the old primary a replica, first restarting it if it was killed. */
void test_sentinel_rejoin(test_sentinel_group *group);
/* Kills the primary, then does both of the above. */
void test_sentinel_fail_over(test_sentinel_group *group);

#endif
