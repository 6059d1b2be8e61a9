/* twemproxy (nutcracker) in front of a test's Redis servers. */
#ifndef TEST_TWEMPROXY_H
#define TEST_TWEMPROXY_H

#include "support/servers.h"

#include <stddef.h>

/* Spreads keys over the `shards`. The result's URL is a redis:// one. */
test_server *test_twemproxy_start(test_server *const *shards, size_t count);

#endif
