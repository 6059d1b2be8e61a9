/* Shared filters in a Redis Cluster. */
#include "fixture.h"

#include "support/redis_cluster.h"

static test_cluster *cluster;

static void filters_live_on_every_shard(void **state) {
    (void)state;
    const char *const names[] = {"a", "b", "c", "{users}:seen"};
    bool used[TEST_SHARDS] = {false};
    for (size_t i = 0; i < 8; i++) {
        const kw_redis_filter_options options = {
            .name = names[i / 2], .capacity = 2000, .periods = i % 2 * 7};
        kw_redis_filter *const filter = create_filter(options);
        add_numbered(filter, 0, 1200);
        assert_int_equal(count_held(filter, 0, 1200), 1200);
        assert_false(holds(filter, "absent"));
        assert_int_equal(kw_redis_filter_delete(filter, NULL), KW_OK);
        assert_lost_to_all(filter, options, "is not there");
        used[test_cluster_shard(cluster, test_cluster_slot(cluster, options.name))] = true;
        kw_redis_filter_close(filter);
    }
    assert_null(memchr(used, false, sizeof used));
}

static void names_that_would_span_slots_are_refused(void **state) {
    (void)state;
    const char *const names[] = {"a{b", "{}a", "a}b"};
    for (size_t i = 0; i < 3; i++) {
        kw_redis_filter *filter;
        kw_error error;
        assert_int_equal(try_open(&filter, OPTIONS(.name = names[i]), &error), KW_ERR_INVALID);
        assert_contains(error.message, "hash tag");
    }
}

static void a_filter_follows_its_slot(void **state) {
    (void)state;
    const char *const name = engine == KW_REDIS_BITMAP ? "moving-bitmap" : "moving-bloom";
    kw_redis_filter *const single = create_filter(OPTIONS(.name = name));
    kw_redis_filter *const window = create_filter(OPTIONS(.name = name, .periods = 2));
    kw_redis_filter *const hasty =
        open_filter(OPTIONS(.name = name, .timeout = KW_MILLISECONDS(50)));
    assert_true(add(single, "a") && add(window, "a"));
    const int slot = test_cluster_slot(cluster, name);
    const int from = test_cluster_shard(cluster, slot);
    const int to = (from + 1) % TEST_SHARDS;

    test_cluster_begin_move(cluster, slot, from, to);
    test_cluster_move_keys(cluster, slot, from, to, name);
    bool answer = false;
    const kw_status split = kw_redis_filter_may_contain(hasty, "a", 1, &answer, NULL);
    assert_true(answer && (split == KW_ERR_TIMEOUT || split == KW_ERR_IO));
    test_cluster_move_keys(cluster, slot, from, to, NULL);
    assert_true(holds(single, "a") && add(single, "b"));
    test_cluster_end_move(cluster, slot, from, to);
    assert_true(holds(single, "b") && holds(window, "a") && !holds(window, "b"));
    kw_redis_filter_close(hasty);
    kw_redis_filter_close(window);
    kw_redis_filter_close(single);
}

static void a_filter_outlives_its_primary(void **state) {
    (void)state;
    kw_redis_filter *const bloom = create_filter(OPTIONS(.name = "{kept}:bloom"));
    engine = KW_REDIS_BITMAP;
    kw_redis_filter *const bitmap = create_filter(OPTIONS(.name = "{kept}:bitmap", .periods = 2));
    assert_true(add(bloom, "a") && add(bitmap, "a"));
    const int shard = test_cluster_shard(cluster, test_cluster_slot(cluster, "kept"));
    assert_string_equal(test_redis_cli(cluster->primaries[shard], "SET {kept} 1\nWAIT 1 0"),
                        "OK\n1");
    test_cluster_fail_over(cluster, shard);
    assert_true(holds(bloom, "a") && holds(bitmap, "a") && add(bloom, "b") && add(bitmap, "b"));
    kw_redis_filter_close(bitmap);
    kw_redis_filter_close(bloom);
}

int main(void) {
    start_server();
    cluster = test_cluster_start_with(false, module_path());
    url = cluster->url;
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(filters_live_on_every_shard),
        BITMAP_TEST(names_that_would_span_slots_are_refused),
        BOTH_TESTS(a_filter_follows_its_slot),
        BLOOM_TEST(a_filter_outlives_its_primary),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_cluster_stop(cluster);
    test_server_stop(server);
    return failures;
}
