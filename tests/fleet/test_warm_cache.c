/* A real Redis stays warm and right through floods of changes, and through a restart from a dump.
 */
#include "fixture.h"

#include "support/redis_cli.h"

#include <keyweir/memory.h>
#include <stdio.h>

enum { MISSING = STOCK + 8, BULK = 1000 };

/* A sanitizer makes a flood ten times as slow, so there it shrinks, and the dirty set with it. */
enum { SHRINK = SANITIZED ? 8 : 1 };

static void open_for_a_flood(fleet *fleet, member *member) {
    member->options.max_dirty_bytes = SANITIZED ? (8 << 20) / SHRINK : 0;
    member_open(fleet, member);
}

static void warm_up(const member *member) {
    for (int key = 1; key <= STOCK; key++) {
        assert_found(member, key, 0, "stock");
    }
}

static void assert_hits_from(const member *member, int first) {
    for (int key = first; key <= STOCK; key++) {
        const answer seen = look_up(member, key, 0);
        assert_int_equal(seen.layer, KW_LAYER_CACHE);
        assert_false(seen.stale);
    }
    assert_int_equal(stats_of(member).dirty_overflows, 0);
}

static void catch_up(const member *member) {
    assert_found(member, STOCK, KW_FRESH, "stock");
    assert_eventually(stats_of(member).dirty_keys == 0);
}

/* Both rows were written before the restart, so each lookup is owed them. */
static bool is_repaired(const member *member, uint64_t rollbacks) {
    const answer first = look_up(member, 1, 0);
    assert_int_equal(first.status, KW_OK);
    if (!first.stale) {
        assert_string_equal(first.value, "changed");
    }
    assert_found(member, MISSING, 0, "new");
    return stats_of(member).cache_rollbacks > rollbacks && !look_up(member, STOCK, 0).stale;
}

static void save_write_kill_and_restart(fleet *fleet) {
    member *a = &fleet->a;
    a->options.null_marker_ttl = KW_MINUTES(5);
    a->options.mode = KW_MODE_OFF; /* so that the miss reaches the cache */
    member_open(fleet, a);
    catch_up(a);
    warm_up(a);
    assert_int_equal(look_up(a, MISSING, 0).status, KW_ABSENT);
    test_redis_await(fleet_redis, "SAVE", "OK");
    outsider_writes(fleet, 1, "changed");
    outsider_writes(fleet, MISSING, "new");
    catch_up(a);

    const uint64_t rollbacks = stats_of(a).cache_rollbacks;
    test_server_kill(fleet_redis);
    test_server_restart(fleet_redis);
    assert_true(test_redis_says(fleet_redis, "KEYS kw:*:1", "kw:"));
    assert_eventually(is_repaired(a, rollbacks));
    assert_found(a, 1, 0, "changed");
}

static void a_restart_from_a_dump_costs_only_the_changed_rows(void **state) {
    fleet *fleet = *state;
    save_write_kill_and_restart(fleet);
    assert_hits_from(&fleet->a, 2);
}

/* The stream went back with the cache, which is a gap. */
static void a_restart_that_loses_the_feed_too_brings_back_no_old_value(void **state) {
    save_write_kill_and_restart(*state);
}

static void the_local_tier_serves_while_redis_is_down(void **state) {
    fleet *fleet = *state;
    member *a = &fleet->a;
    kw_cache *memory;
    assert_ok(kw_memory_cache_open(&memory, NULL, NULL), NULL);
    a->options.local_cache = memory;
    a->options.cache_timeout = KW_MILLISECONDS(100);
    member_open(fleet, a);
    assert_found(a, STOCK, KW_FRESH, "stock");
    warm_up(a);
    test_server_kill(fleet_redis);
    outsider_writes(fleet, 1, "changed");
    const answer changed = look_up(a, 1, KW_FRESH);
    int local_hits = 0;
    for (int key = 1; key <= STOCK; key++) {
        local_hits += look_up(a, key, 0).layer == KW_LAYER_LOCAL;
    }
    test_server_restart(fleet_redis);
    member_close(a);
    kw_cache_close(memory);
    assert_string_equal(changed.value, "changed");
    assert_int_equal(local_hits, STOCK);
}

static void a_bulk_write_and_a_start_after_it_leave_the_other_entries(void **state) {
    fleet *fleet = *state;
    open_for_a_flood(fleet, &fleet->a);
    catch_up(&fleet->a);
    warm_up(&fleet->a);
    outsider_runs(fleet, INSERT_RANGE, BULK, BULK + 200000 / SHRINK, "bulk");
    catch_up(&fleet->a);
    assert_hits_from(&fleet->a, 1);

    open_for_a_flood(fleet, &fleet->b);
    catch_up(&fleet->b);
    assert_hits_from(&fleet->b, 1);
}

static void a_long_list_of_changes_leaves_the_other_entries(void **state) {
    enum { COUNT = 150000 / SHRINK };
    static char text[COUNT][8];
    static kw_bytes keys[COUNT];
    fleet *fleet = *state;
    open_for_a_flood(fleet, &fleet->a);
    catch_up(&fleet->a);
    warm_up(&fleet->a);
    for (int i = 0; i < COUNT; i++) {
        keys[i] = (kw_bytes){text[i], (size_t)snprintf(text[i], sizeof *text, "%d", BULK + i)};
    }
    kw_error error;
    assert_ok(kw_changed_many(fleet->a.guard, keys, COUNT, NULL, &error), &error);
    assert_hits_from(&fleet->a, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FEED(a_restart_from_a_dump_costs_only_the_changed_rows, SQLITE_FEED),
        ON_FEED(a_restart_from_a_dump_costs_only_the_changed_rows, POSTGRES_FEED),
        ON_FEED(a_restart_that_loses_the_feed_too_brings_back_no_old_value, STREAM_FEED),
        ON_FEED(the_local_tier_serves_while_redis_is_down, SQLITE_FEED),
        ON_FEED(a_bulk_write_and_a_start_after_it_leave_the_other_entries, SQLITE_FEED),
        ON_FEED(a_long_list_of_changes_leaves_the_other_entries, SQLITE_FEED),
    };
    return cmocka_run_group_tests(tests, NULL, fleet_stop_servers);
}
