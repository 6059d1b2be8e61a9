/* Several instances of the product service, on each kind of cache and feed. */
#include "harness.h"

#include "support/redis_cli.h"
#include "support/redis_cluster.h"
#include "support/redis_sentinel.h"
#include "support/redis_tls.h"

static test_server *redis;

static bool comes_from_the_cache(const test_server *service, const char *path) {
    return strcmp(header(get(service, path), "X-Guard-Layer"), "cache") == 0;
}

/* What one instance writes, the other must show as soon as the write is answered. */
static void check_pair(const char *db, const char *cache, const char *feed, const char *promise) {
    const char *const *flags = LIST("--db", db, "--seed", "50", "--cache", cache, "--feed", feed,
                                    "--max-lag", "100ms", promise);
    test_server *writer = service_start(flags);
    test_server *reader = service_start(flags);
    assert_string_equal(field(get(reader, "/stats"), "feed"), feed);

    assert_reply(get(reader, "/products/51"), 404, "");
    assert_reply(put(writer, "/products/51", TEAPOT), 201, "");
    assert_reply(get(reader, "/products/51"), 200, "Teapot");

    assert_eventually(comes_from_the_cache(reader, "/products/1"));
    assert_reply(delete_at(writer, "/products/1"), 204, "");
    /* On a machine so loaded that the feed is behind, the old value may come, but says so. */
    reply deleted = get(reader, "/products/1");
    assert_true(deleted.code == 404 || header(deleted, "X-Guard-Stale")[0]);

    service_stop(writer);
    service_stop(reader);
}

static void settle_and_fresh_hold_across_instances(void **state) {
    (void)state;
    check_pair(new_path("shop.db"), "memory", "database", "--settle");
    check_pair(new_path("shop.db"), "memory", "database", "--fresh");
    check_pair(new_path("shop.db"), text("%s/1", redis->url), "redis", "--settle");
    check_pair(new_path("shop.db"), text("%s/2", redis->url), "redis", "--fresh");

    test_server *postgres = test_postgres_start(NULL);
    check_pair(postgres->url, text("%s/3", redis->url), "database", "--fresh");
    sql(postgres->url, "TRUNCATE products");
    check_pair(postgres->url, "memory", "database", "--settle");
    test_server_stop(postgres);
}

static void fresh_sees_an_outside_writer_at_once(void **state) {
    (void)state;
    const char *db = new_path("shop.db");
    test_server *service = service_start(LIST("--db", db, "--fresh", "--max-lag", "1m"));
    for (int id = 1; id <= 10; id++) {
        sql(db, text("INSERT INTO products VALUES (%d, 'Outside', 1)", id));
        assert_reply(get(service, text(id % 2 ? "/products/%d" : "/products?ids=%d", id)), 200,
                     "Outside");
    }
    service_stop(service);
}

static void check_shared_cache(const char *cache, const char *feed) {
    const char *const *flags =
        LIST("--db", new_path("shop.db"), "--seed", "50", "--cache", cache, "--feed", feed);
    test_server *first = service_start(flags);
    assert_eventually(comes_from_the_cache(first, "/products/7"));
    test_server *second = service_start(flags);
    assert_eventually(comes_from_the_cache(second, "/products/7"));
    assert_reply(put(first, "/products/7", TEAPOT), 200, "");
    assert_eventually(strstr(get(second, "/products?ids=6,7,99").body, "Teapot"));
    assert_true(figure(second, "cache_calls") > 0);
    service_stop(first);
    service_stop(second);
}

static void memcached_is_shared(void **state) {
    (void)state;
    test_server *one = test_memcached_start(NULL);
    test_server *two = test_memcached_start(NULL);
    check_shared_cache(text("%s,127.0.0.1:%d", one->url, two->port), "database");
    test_server_stop(one);
    test_server_stop(two);
}

static void redis_with_tls_is_shared(void **state) {
    (void)state;
    test_server *secure = test_redis_launch(true, NULL, NULL);
    setenv("SSL_CERT_FILE", test_tls_certificates()->ca, true);
    check_shared_cache(secure->url, "redis");
    unsetenv("SSL_CERT_FILE");
    test_server_stop(secure);
}

static void a_cluster_is_shared(void **state) {
    (void)state;
    test_cluster *cluster = test_cluster_start(false);
    check_shared_cache(cluster->url, "redis");
    test_cluster_stop(cluster);
}

static void redis_behind_sentinels_is_shared(void **state) {
    (void)state;
    test_sentinel_group *group = test_sentinel_start(false);
    check_shared_cache(group->url, "redis");
    test_sentinel_stop(group);
}

static void the_local_tier_follows_writes_and_outlasts_the_cache(void **state) {
    (void)state;
    const char *db = new_path("shop.db");
    test_server *cache = test_redis_start(NULL);
    test_server *service = service_start(
        LIST("--db", db, "--seed", "9", "--cache", cache->url, "--local-cache", "1M"));
    assert_eventually(strcmp(header(get(service, "/products/7"), "X-Guard-Layer"), "local") == 0);
    assert_string_equal(field(get(service, "/admin/explain/7"), "local"), "value");
    sql(db, "UPDATE products SET name = 'Outside' WHERE id = 7");
    assert_eventually(strstr(get(service, "/products/7").body, "Outside"));
    test_server_stop(cache);
    assert_eventually(strcmp(header(get(service, "/products/7"), "X-Guard-Layer"), "local") == 0);
    assert_true(figure(service, "local_hits") >= 2);
    service_stop(service);
}

static void check_shared_filter(const char *through) {
    const char *db = new_path("shop.db");
    const char *const *flags = LIST("--db", db, "--seed", "5000", "--share-filter", through);
    enum { INSTANCES = 3 };
    test_server *services[INSTANCES] = {service_launch(flags), service_launch(flags),
                                        service_launch(flags)};
    long long scans = 0;
    for (size_t i = 0; i < INSTANCES; i++) {
        service_await_trust(services[i]);
        scans += figure(services[i], "scans");
    }
    assert_int_equal(scans, 1);
    sql(db, "INSERT INTO products VALUES (9000, 'Later', 1)");
    for (size_t i = 0; i < INSTANCES; i++) {
        assert_reply(get(services[i], "/products/5000"), 200, "");
        assert_eventually(get(services[i], "/products/9000").code == 200);
        service_stop(services[i]);
    }
}

static void instances_share_one_scan_through_the_cache_or_a_file(void **state) {
    (void)state;
    check_shared_filter(text("--cache=%s/6", redis->url));
    check_shared_filter(text("--snapshot=%s", new_path("filter")));
}

static void null_markers_go_into_the_cache(void **state) {
    (void)state;
    test_server *service = service_start(LIST("--cache", text("%s/4", redis->url), "--feed", "none",
                                              "--mode", "off", "--null-marker-ttl", "1m"));
    int id = 0;
    assert_eventually(get(service, text("/products/%d", ++id)).code == 404 &&
                      test_redis_says(redis, "INFO keyspace", "db4:"));
    assert_string_equal(field(get(service, text("/admin/explain/%d", id)), "cache"), "null_marker");
    service_stop(service);
}

static void seeding_reaches_instances_that_follow_redis(void **state) {
    (void)state;
    const char *db = new_path("shop.db");
    const char *cache = text("%s/5", redis->url);
    test_server *early = service_start(LIST("--db", db, "--cache", cache, "--feed", "redis"));
    test_server *late =
        service_start(LIST("--db", db, "--cache", cache, "--feed=redis", "--seed=9"));
    assert_eventually(get(early, "/products/9").code == 200);
    service_stop(early);
    service_stop(late);
}

static void it_serves_without_its_cache_and_keeps_the_password(void **state) {
    (void)state;
    test_server *locked = test_redis_start(LIST("--requirepass", "other"));
    const char *const caches[] = {
        text("memcached://127.0.0.1:%d", test_free_port()),
        text("redis://:hunter2@127.0.0.1:%d", test_free_port()),
        text("redis://:hunter2@127.0.0.1:%d", locked->port),
    };
    for (size_t i = 0; i < COUNT(caches); i++) {
        test_server *service = service_start(LIST("--seed", "5", "--cache", caches[i]));
        assert_layer(assert_reply(get(service, "/products/1"), 200, ""), "database");
        assert_reply(put(service, "/products/1", TEAPOT), 200, "");
        assert_reply(get(service, "/products/1"), 200, "Teapot");
        assert_true(figure(service, "cache_errors") > 0);
        assert_null(strstr(get(service, "/stats").body, "hunter2"));
        assert_null(strstr(service_stop(service), "hunter2"));
    }
    test_server_stop(locked);
}

static void a_write_says_when_the_feed_did_not_take_it(void **state) {
    (void)state;
    const char *down = text("--cache=redis://127.0.0.1:%d", test_free_port());
    test_server *service = service_launch(LIST(down, "--feed=redis"));
    reply written = assert_reply(put(service, "/products/1", TEAPOT), 201, "");
    assert_string_equal(header(written, "X-Guard-Unpublished"), "1");
    assert_reply(get(service, "/products/1"), 200, "Teapot");
    service_stop(service);

    service = service_launch(LIST(down, "--feed=redis", "--settle"));
    assert_reply(put(service, "/products/1", TEAPOT), 500, "written, but");
    service_stop(service);
}

int main(void) {
    redis = test_redis_start(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settle_and_fresh_hold_across_instances),
        cmocka_unit_test(fresh_sees_an_outside_writer_at_once),
        cmocka_unit_test(memcached_is_shared),
        cmocka_unit_test(redis_with_tls_is_shared),
        cmocka_unit_test(a_cluster_is_shared),
        cmocka_unit_test(redis_behind_sentinels_is_shared),
        cmocka_unit_test(the_local_tier_follows_writes_and_outlasts_the_cache),
        cmocka_unit_test(instances_share_one_scan_through_the_cache_or_a_file),
        cmocka_unit_test(null_markers_go_into_the_cache),
        cmocka_unit_test(seeding_reaches_instances_that_follow_redis),
        cmocka_unit_test(it_serves_without_its_cache_and_keeps_the_password),
        cmocka_unit_test(a_write_says_when_the_feed_did_not_take_it),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(redis);
    return failures;
}
