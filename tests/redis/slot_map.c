/* Threads that read a cluster's slot map at the same time, as all do at a cache's first use. */
#include "support/redis_cluster.h"
#include "support/testing.h"
#include "topology.h"

#include <pthread.h>
#include <unistd.h>

static kw_redis_topology topology;
static pthread_t slow_reader;
static atomic_bool slow_reader_waits;
static atomic_bool slow_reader_may_go;

/* What this thread does before one of the rows of its map. */
static _Thread_local void (*interruption)(void);
static _Thread_local int rows_before_interruption;

bool __real_kw_redis_slot_range_parse(const redisReply *row, kw_redis_slot_range *range);
bool __wrap_kw_redis_slot_range_parse(const redisReply *row, kw_redis_slot_range *range);

bool __wrap_kw_redis_slot_range_parse(const redisReply *row, kw_redis_slot_range *range) {
    if (interruption != NULL && rows_before_interruption-- == 0) {
        interruption();
    }
    return __real_kw_redis_slot_range_parse(row, range);
}

static kw_status discover(void) {
    kw_error error;
    return kw_redis_cluster_discover(&topology, kw_now() + KW_SECONDS(30), &error);
}

static void stall(void) {
    slow_reader_waits = true;
    while (!slow_reader_may_go) {
        usleep(1000);
    }
}

static void *read_slowly(void *status) {
    interruption = stall;
    *(kw_status *)status = discover();
    return NULL;
}

static void let_the_slow_reader_finish(void) {
    slow_reader_may_go = true;
    pthread_join(slow_reader, NULL);
}

/* A primary that is distrusted changes the incarnation, which can cost a guard its whole cache. */
static void a_slow_reader_makes_no_primary_look_replaced(void **state) {
    (void)state;
    test_cluster *const cluster = test_cluster_start(false);
    kw_redis_options options = KW_REDIS_OPTIONS_INIT;
    options.url = cluster->url;
    kw_error error;
    assert_ok(kw_redis_topology_init(&topology, &options, true, &error), &error);

    kw_status slow_status = KW_ERR_IO;
    assert_int_equal(pthread_create(&slow_reader, NULL, read_slowly, &slow_status), 0);
    assert_eventually(slow_reader_waits);
    assert_ok(discover(), NULL);
    interruption = let_the_slow_reader_finish;
    rows_before_interruption = 1;
    assert_ok(discover(), NULL);
    assert_ok(slow_status, NULL);

    size_t distrusted_slots = 0;
    for (size_t slot = 0; slot < KW_REDIS_SLOTS; slot++) {
        const kw_redis_node *const owner = topology.owners[slot];
        distrusted_slots += owner->identity.known != 0;
    }
    kw_redis_topology_destroy(&topology);
    test_cluster_stop(cluster);
    assert_int_equal(distrusted_slots, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_reader_makes_no_primary_look_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
