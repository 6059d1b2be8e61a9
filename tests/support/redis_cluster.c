#include "support/redis_cluster.h"

#include "support/redis_cli.h"
#include "support/redis_tls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 16384, NODES = 2 * TEST_SHARDS, ID_SIZE = 41 };

static test_server *node(const test_cluster *cluster, int index) {
    return index < TEST_SHARDS ? cluster->primaries[index] : cluster->replicas[index - TEST_SHARDS];
}

static const char *id_of(const test_server *server, char id[ID_SIZE]) {
    snprintf(id, ID_SIZE, "%.40s", test_redis_cli(server, "CLUSTER MYID"));
    return id;
}

/* Tests promote replicas themselves, so that a busy machine never causes a failover. */
static test_server *start_node(bool tls, const char *module) {
    return test_redis_launch(
        tls, NULL,
        (const char *[]){"--save", "", "--cluster-enabled", "yes", "--cluster-node-timeout",
                         "60000", "--cluster-allow-replica-migration", "no",
                         "--repl-diskless-sync-delay", "0", module != NULL ? "--loadmodule" : NULL,
                         module, NULL});
}

void test_cluster_assign(const test_server *primary, int shard, int shards) {
    const int end = SLOTS * (shard + 1) / shards;
    for (int slot = SLOTS * shard / shards; slot < end;) {
        char list[8000]; /* Redis 6.2 has no ADDSLOTSRANGE */
        for (int length = 0; length < 7900 && slot < end; slot++) {
            length += sprintf(list + length, " %d", slot);
        }
        test_redis_cli(primary, "CLUSTER ADDSLOTS%s", list);
    }
}

static void introduce_all(const test_cluster *cluster) {
    for (int i = 0; i < NODES; i++) {
        char commands[512];
        int length = sprintf(commands, "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
        for (int other = 0; other < i; other++) {
            length += sprintf(commands + length, "\nCLUSTER MEET 127.0.0.1 %d",
                              node(cluster, other)->port);
        }
        test_redis_cli(node(cluster, i), "%s", commands);
    }
}

/* A node tells the others of itself at once only when they meet; gossip takes seconds. */
static void announce(const test_cluster *cluster, const test_server *server) {
    for (int i = 0; i < NODES; i++) {
        test_redis_cli(server, "CLUSTER MEET 127.0.0.1 %d", node(cluster, i)->port);
    }
}

void test_cluster_await(const test_cluster *cluster) {
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        test_redis_await(cluster->replicas[shard], "INFO replication", "master_link_status:up");
    }
    for (int i = 0; i < NODES; i++) {
        test_redis_await(node(cluster, i), "CLUSTER INFO", "cluster_state:ok");
    }
}

test_cluster *test_cluster_start(bool tls) {
    return test_cluster_start_with(tls, NULL);
}

test_cluster *test_cluster_start_with(bool tls, const char *module) {
    test_cluster *cluster = calloc(1, sizeof *cluster);
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        cluster->primaries[shard] = start_node(tls, module);
        cluster->replicas[shard] = start_node(tls, module);
        test_cluster_assign(cluster->primaries[shard], shard, TEST_SHARDS);
    }
    introduce_all(cluster);
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        char id[ID_SIZE];
        char command[128];
        snprintf(command, sizeof command, "CLUSTER REPLICATE %s",
                 id_of(cluster->primaries[shard], id));
        test_redis_await(cluster->replicas[shard], command, "OK");
        announce(cluster, cluster->replicas[shard]);
    }
    test_cluster_await(cluster);
    snprintf(cluster->url, sizeof cluster->url,
             "%s+cluster://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", tls ? "rediss" : "redis",
             node(cluster, 0)->port, node(cluster, 1)->port, node(cluster, 2)->port);
    return cluster;
}

void test_cluster_stop(test_cluster *cluster) {
    for (int i = 0; i < NODES; i++) {
        test_server_stop(node(cluster, i));
    }
    free(cluster);
}

int test_cluster_slot(const test_cluster *cluster, const char *key) {
    return (int)strtol(test_redis_cli(cluster->primaries[0], "CLUSTER KEYSLOT %s", key), NULL, 10);
}

/* The port of the slot's primary in the server's CLUSTER NODES, or 0. */
static int owner_port(const test_server *server, int slot) {
    int port = 0;
    for (const char *word = test_redis_cli(server, "CLUSTER NODES"); word != NULL;
         word = strpbrk(word + 1, " \n")) {
        char *end = NULL;
        long first = strtol(word, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (strncmp(word, " 127.0.0.1:", 11) == 0) {
            port = (int)strtol(word + 11, NULL, 10);
        } else if (strncmp(word, " connected", 10) == 0 ||
                   strncmp(word, " disconnected", 13) == 0) {
            port = -port; /* only what follows this word is slots */
        } else if (port < 0 && *word == ' ' && end > word && first <= slot && slot <= last) {
            return -port;
        }
    }
    return 0;
}

int test_cluster_shard(const test_cluster *cluster, int slot) {
    int port = owner_port(cluster->primaries[0], slot);
    int shard = TEST_SHARDS - 1;
    while (shard > 0 && cluster->primaries[shard]->port != port) {
        shard--;
    }
    return shard;
}

static void set_slot(const test_server *server, int slot, const char *state,
                     const test_server *peer) {
    char id[ID_SIZE];
    char command[128];
    snprintf(command, sizeof command, "CLUSTER SETSLOT %d %s %s", slot, state, id_of(peer, id));
    test_redis_await(server, command, "OK");
}

void test_cluster_begin_move(test_cluster *cluster, int slot, int from, int to) {
    set_slot(cluster->primaries[to], slot, "IMPORTING", cluster->primaries[from]);
    set_slot(cluster->primaries[from], slot, "MIGRATING", cluster->primaries[to]);
}

void test_cluster_move_keys(test_cluster *cluster, int slot, int from, int to, const char *key) {
    const test_server *source = cluster->primaries[from];
    int port = cluster->primaries[to]->port;
    if (key != NULL) {
        test_redis_cli(source, "MIGRATE 127.0.0.1 %d %s 0 30000", port, key);
        return;
    }
    for (long since = 0;; test_redis_linger(&since, "a slot's keys to move")) {
        char keys[4096];
        snprintf(keys, sizeof keys, "%s",
                 test_redis_cli(source, "CLUSTER GETKEYSINSLOT %d 50", slot));
        if (keys[0] == '\0') {
            return;
        }
        for (char *line_end = keys; (line_end = strchr(line_end, '\n')) != NULL;) {
            *line_end = ' ';
        }
        test_redis_cli(source, "MIGRATE 127.0.0.1 %d \"\" 0 30000 KEYS %s", port, keys);
    }
}

void test_cluster_end_move(test_cluster *cluster, int slot, int from, int to) {
    test_cluster_move_keys(cluster, slot, from, to, NULL);
    for (int i = 0; i < TEST_SHARDS; i++) { /* the new owner first */
        set_slot(cluster->primaries[(to + i) % TEST_SHARDS], slot, "NODE", cluster->primaries[to]);
    }
    announce(cluster, cluster->primaries[to]);
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        for (long since = 0;
             owner_port(cluster->replicas[shard], slot) != cluster->primaries[to]->port;) {
            test_redis_linger(&since, "the replicas to hear of a move");
        }
    }
}

void test_cluster_reshard(test_cluster *cluster, int slot, int to) {
    int from = test_cluster_shard(cluster, slot);
    if (from != to) {
        test_cluster_begin_move(cluster, slot, from, to);
        test_cluster_end_move(cluster, slot, from, to);
    }
}

void test_cluster_promote(test_cluster *cluster, int shard) {
    test_server *promoted = cluster->replicas[shard];
    cluster->replicas[shard] = cluster->primaries[shard];
    cluster->primaries[shard] = promoted;
    test_redis_await(promoted, "CLUSTER FAILOVER TAKEOVER", "OK");
    char claim[64];
    snprintf(claim, sizeof claim, "127.0.0.1\n%d\n", promoted->port);
    char former[64];
    snprintf(former, sizeof former, "127.0.0.1\n%d\n", cluster->replicas[shard]->port);
    for (int other = 0; other < TEST_SHARDS; other++) {
        for (long since = 0;; test_redis_linger(&since, "the nodes to hear of a failover")) {
            const char *map = test_redis_cli(cluster->primaries[other], "CLUSTER SLOTS");
            const char *new_primary = strstr(map, claim);
            const char *old_primary = strstr(map, former);
            if (new_primary != NULL && (old_primary == NULL || new_primary < old_primary)) {
                break;
            }
        }
    }
}

void test_cluster_fail_over(test_cluster *cluster, int shard) {
    test_server_kill(cluster->primaries[shard]);
    test_cluster_promote(cluster, shard);
    test_server_restart(cluster->replicas[shard]);
    test_cluster_await(cluster);
}
