/* A Redis Cluster of three shards, each a primary and one replica. */
#ifndef TEST_REDIS_CLUSTER_H
#define TEST_REDIS_CLUSTER_H

#include "support/servers.h"

#include <stdbool.h>

enum { TEST_SHARDS = 3 };

typedef struct test_cluster {
    test_server *primaries[TEST_SHARDS];
    test_server *replicas[TEST_SHARDS];
    char url[320]; /* lists the first three primaries */
} test_cluster;

/* Returns once every node serves and every replica is in step. For `tls`, see redis_tls.h. */
test_cluster *test_cluster_start(bool tls);
/* The same, with the module at this path loaded in every node, unless it is NULL. */
test_cluster *test_cluster_start_with(bool tls, const char *module);
void test_cluster_stop(test_cluster *cluster);

/* For a cluster of another shape: gives a new node its even share of the slots. */
void test_cluster_assign(const test_server *primary, int shard, int shards);

int test_cluster_slot(const test_cluster *cluster, const char *key);
int test_cluster_shard(const test_cluster *cluster, int slot);

/* Moves a slot and its keys to shard `to`, while clients go on using them. */
void test_cluster_reshard(test_cluster *cluster, int slot, int to);
/* The same in its steps. Keys must have no spaces or quotes; NULL stands for all in the slot. */
void test_cluster_begin_move(test_cluster *cluster, int slot, int from, int to);
void test_cluster_move_keys(test_cluster *cluster, int slot, int from, int to, const char *key);
void test_cluster_end_move(test_cluster *cluster, int slot, int from, int to);

/* Makes the shard's replica its primary, and returns once the other nodes know. The old primary may
 * be running, paused or killed; it takes the replica's place in the struct. */
void test_cluster_promote(test_cluster *cluster, int shard);
/* Kills the shard's primary, promotes its replica, and brings the old one back as a replica. */
void test_cluster_fail_over(test_cluster *cluster, int shard);
/* Waits until every node serves and every replica is in step. All must be running. */
void test_cluster_await(const test_cluster *cluster);

#endif
