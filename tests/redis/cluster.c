/* Three primaries with replicas, through reshards and failovers. */
#include "instance.h"

#include "support/redis_cluster.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static test_cluster *cluster;
static kw_error error;

static int shard_of(const char *key) {
    return test_cluster_shard(cluster, test_cluster_slot(cluster, key));
}

static int set_up(void **state) {
    (void)state;
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        test_redis_cli(cluster->primaries[shard], "FLUSHALL\nCONFIG RESETSTAT");
    }
    open_instance(cluster->url);
    return 0;
}

enum { BATCH = 90 };
static char batch_keys[BATCH][16];
static cache_call calls[BATCH];

static kw_status run_batch(kw_cache_many_fn *operation, kw_duration timeout) {
    kw_cache_request *requests[BATCH];
    for (int i = 0; i < BATCH; i++) {
        snprintf(batch_keys[i], sizeof batch_keys[i], "key:%d", i);
        calls[i] = cache_call_make(text_bytes(batch_keys[i]), text_bytes(batch_keys[i]));
        calls[i].request.deadline = kw_now() + timeout;
        requests[i] = &calls[i].request;
    }
    return operation(cache->context, requests, BATCH, &error);
}

static int count_hits(void) {
    int hits = 0;
    for (int i = 0; i < BATCH; i++) {
        assert_int_not_equal(calls[i].request.status, KW_ABSENT);
        if (calls[i].request.status == KW_OK) {
            assert_string_equal(calls[i].found, batch_keys[i]);
            hits++;
        }
        free(calls[i].found);
    }
    return hits;
}

static void a_batch_goes_straight_to_each_node_in_one_piece(void **state) {
    (void)state;
    assert_ok(run_batch(cache->add_many, KW_SECONDS(30)), &error);
    long reads[TEST_SHARDS];
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        reads[shard] = test_redis_info(cluster->primaries[shard], "total_reads_processed");
    }
    assert_ok(run_batch(cache->get_many, KW_SECONDS(30)), &error);
    assert_int_equal(count_hits(), BATCH);
    for (int shard = 0; shard < TEST_SHARDS; shard++) {
        test_server *primary = cluster->primaries[shard];
        /* redis-cli and the replica add a few; a read for each key would be 30. */
        assert_in_range(test_redis_info(primary, "total_reads_processed") - reads[shard], 1, 15);
        assert_true(test_redis_info(primary, "keyspace_hits") > 10);
    }
}

static void a_hung_node_fails_only_its_own_keys(void **state) {
    (void)state;
    assert_ok(run_batch(cache->add_many, KW_SECONDS(30)), &error);
    int elsewhere =
        BATCH - (int)strtol(test_redis_cli(cluster->primaries[1],
                                           "EVAL \"return #redis.call('KEYS', 'key:*')\" 0"),
                            NULL, 10);
    test_server_pause(cluster->primaries[1]);
    kw_status status = run_batch(cache->get_many, KW_SECONDS(1));
    test_server_resume(cluster->primaries[1]);
    assert_int_equal(status, KW_ERR_TIMEOUT);
    assert_int_equal(count_hits(), elsewhere);
}

static void a_slot_is_served_at_every_step_of_a_move(void **state) {
    (void)state;
    int slot = test_cluster_slot(cluster, "tag");
    int from = shard_of("tag");
    int to = (from + 1) % TEST_SHARDS;
    assert_ok(cache_add_text(cache, "{tag}early", "1"), NULL);
    assert_ok(cache_add_text(cache, "{tag}late", "2"), NULL);
    test_cluster_begin_move(cluster, slot, from, to);
    test_cluster_move_keys(cluster, slot, from, to, "{tag}early");

    assert_cached(cache, "{tag}early", "1");
    assert_cached(cache, "{tag}late", "2");
    assert_ok(cache_swap_text(cache, "{tag}early", "1", "3"), NULL);
    assert_ok(cache_add_text(cache, "{tag}new", "4"), NULL);

    test_cluster_end_move(cluster, slot, from, to);
    test_redis_cli(cluster->primaries[from], "CONFIG RESETSTAT");
    assert_cached(cache, "{tag}early", "3");
    assert_cached(cache, "{tag}late", "2");
    assert_cached(cache, "{tag}new", "4");
    assert_true(test_redis_says(cluster->primaries[from], "INFO errorstats", "MOVED:count=1\r"));
    assert_int_equal(incarnation_of(cache), 0); /* a reshard loses nothing */
}

static atomic_bool stopping;
static atomic_int rounds;
static atomic_int wrong_answers;

/* In the slot of the stream, so that one reshard moves both. */
static void *use_cache(void *name) {
    while (!stopping) {
        wrong_answers += cache_add_text(cache, name, "lease") != KW_OK;
        wrong_answers += cache_swap_text(cache, name, "lease", "value") != KW_OK;
        wrong_answers += cache_compare(cache, text_bytes(name), text_bytes("value")) != KW_OK;
        wrong_answers += cache_remove_text(cache, name) != KW_OK;
        rounds++;
    }
    return NULL;
}

static void the_cache_answers_rightly_through_a_live_reshard(void **state) {
    (void)state;
    const char *names[] = {"{" STREAM "}a", "{" STREAM "}b"};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, use_cache, (void *)names[i]), 0);
    }
    int to = (shard_of(STREAM) + 1) % TEST_SHARDS;
    test_cluster_reshard(cluster, test_cluster_slot(cluster, STREAM), to);
    int so_far = rounds;
    assert_eventually(rounds > so_far + 4);
    stopping = true;
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(shard_of(STREAM), to);
    assert_int_equal(wrong_answers, 0);
}

static void the_feed_has_one_gap_when_its_own_slot_moves(void **state) {
    (void)state;
    int slot = test_cluster_slot(cluster, STREAM);
    int from = shard_of(STREAM);
    int to = (from + 1) % TEST_SHARDS;
    test_cluster_begin_move(cluster, slot, from, to);
    assert_follows(&reader, feed, "not moved yet");
    test_cluster_move_keys(cluster, slot, from, to, NULL);
    assert_gap(&reader, feed);
    assert_follows(&reader, feed, "by way of ASK");
    test_cluster_end_move(cluster, slot, from, to);
    assert_follows(&reader, feed, "moved");
}

static void both_carry_on_after_a_failover(void **state) {
    (void)state;
    int shard = shard_of(STREAM);
    assert_ok(cache_add_text(cache, "{" STREAM "}k", "v"), NULL);
    test_redis_await(cluster->replicas[shard], "READONLY\nEXISTS {" STREAM "}k", "OK\n1");
    const uint64_t before = incarnation_of(cache);
    test_server_kill(cluster->primaries[shard]);
    assert_int_equal(record_poll(&reader, feed), KW_ERR_IO);
    test_cluster_promote(cluster, shard);

    assert_true(incarnation_at_hit(cache, "{" STREAM "}k", "v") > before);
    assert_eventually(record_poll(&reader, feed) == KW_OK);
    assert_int_equal(reader.poll.outcome, KW_POLL_GAP);
    assert_follows(&reader, feed, "afterwards");

    char url[128]; /* a newcomer whose first seed is the dead node */
    snprintf(url, sizeof url, "redis+cluster://127.0.0.1:%d,localhost:%d",
             cluster->replicas[shard]->port, cluster->primaries[shard]->port);
    kw_cache_close(cache);
    cache = open_cache(url);
    assert_cached(cache, "{" STREAM "}k", "v");
    test_server_restart(cluster->replicas[shard]);
    test_cluster_await(cluster);
}

/* The old primary has forgotten the new one, so it never hears that it was replaced. */
static void a_primary_that_was_replaced_unawares_is_not_believed(void **state) {
    (void)state;
    int shard = shard_of(STREAM);
    test_server *deposed = cluster->primaries[shard];
    char id[64];
    snprintf(id, sizeof id, "%.40s", test_redis_cli(cluster->replicas[shard], "CLUSTER MYID"));
    test_redis_cli(deposed, "CLUSTER FORGET %s", id);
    test_cluster_promote(cluster, shard);
    assert_true(test_redis_says(deposed, "ROLE", "master"));

    assert_gap(&reader, feed);
    assert_follows(&reader, feed, "published by one who knew only the old primary");
}

static void a_url_of_the_wrong_kind_is_explained(void **state) {
    (void)state;
    kw_redis_options options = options_for(cluster->primaries[(shard_of("k") + 1) % 3]->url);
    assert_contains(failure_of(&options), "needs redis+cluster://");

    test_server *alone = test_redis_start(NULL);
    char url[64];
    snprintf(url, sizeof url, "redis+cluster://127.0.0.1:%d", alone->port);
    options.url = url;
    assert_contains(failure_of(&options), "cluster support disabled");
    test_server_stop(alone);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, close_instance)

int main(void) {
    cluster = test_cluster_start(false);
    const struct CMUnitTest tests[] = {
        TEST(a_url_of_the_wrong_kind_is_explained),
        TEST(a_batch_goes_straight_to_each_node_in_one_piece),
        TEST(a_hung_node_fails_only_its_own_keys),
        TEST(a_slot_is_served_at_every_step_of_a_move),
        TEST(the_cache_answers_rightly_through_a_live_reshard),
        TEST(the_feed_has_one_gap_when_its_own_slot_moves),
        TEST(both_carry_on_after_a_failover),
        TEST(
            a_primary_that_was_replaced_unawares_is_not_believed), /* it leaves the cluster split */
    };
    int failures = run_conformance(cluster->url, cluster->primaries[shard_of(STREAM)]);
    failures += cmocka_run_group_tests(tests, NULL, NULL);
    test_cluster_stop(cluster);
    return failures;
}
