/* One filter for two guards, and the rebuild's own check, on real feeds and a real Redis. */
#include "fixture.h"

#include "support/child.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NEW = 1000, JUNK = 100000000 };

static uint64_t scans_of(const fleet *fleet) {
    return stats_of(&fleet->a).scans + stats_of(&fleet->b).scans;
}

static void assert_filter_knows(const member *member, int key) {
    assert_found(member, key, KW_FRESH, "new");
    assert_int_equal(look_up(member, JUNK, KW_FRESH).layer, KW_LAYER_FILTER);
}

/* A start replays one value TTL of the feed. With a long one, that alone would find the new row. */
static void share(member *member) {
    member->options.share_filter = true;
    member->options.value_ttl = member->options.max_clock_skew = KW_MILLISECONDS(1);
}

static void one_scans_and_the_other_adopts_and_replays(void **state) {
    fleet *fleet = *state;
    share(&fleet->a);
    share(&fleet->b);
    member_open(fleet, &fleet->a);
    outsider_writes(fleet, NEW, "new");
    usleep(20000); /* longer than that replay */
    member_open(fleet, &fleet->b);
    assert_filter_knows(&fleet->b, NEW);
    assert_int_equal(scans_of(fleet), 1);

    outsider_writes(fleet, NEW + 1, "new");
    assert_ok(kw_guard_rebuild(fleet->b.guard, NULL, NULL), NULL);
    member_close(&fleet->a);
    member_open(fleet, &fleet->a);
    assert_filter_knows(&fleet->a, NEW + 1);
    assert_false(fleet->a.scanned);
}

static void die_in_the_scan(void *context, uint64_t scanned, uint64_t expected) {
    (void)context, (void)scanned, (void)expected;
    (void)raise(SIGKILL);
}

static void a_builder_that_is_killed_leaves_the_file_to_the_next(void **state) {
    fleet *fleet = *state;
    share(&fleet->a);
    fleet->a.options.snapshot_path = fleet->snapshot_path;
    fleet->backends.cache_url[0] = '\0';
    const pid_t builder = test_fork();
    if (builder == 0) {
        fleet->a.options.progress = die_in_the_scan;
        member_open(fleet, &fleet->a);
        _exit(0);
    }
    const int status = test_await_child(builder);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    outsider_writes(fleet, NEW, "new");
    member_open(fleet, &fleet->a);
    assert_filter_knows(&fleet->a, NEW);
    assert_int_equal(access(fleet->snapshot_path, R_OK), 0);
}

static void a_rebuild_finds_a_row_that_was_written_with_triggers_off(void **state) {
    fleet *fleet = *state;
    member_open(fleet, &fleet->a);
    sqlite3 *importer = NULL;
    assert_int_equal(sqlite3_open(fleet->backends.location, &importer), SQLITE_OK);
    (void)sqlite3_busy_timeout(importer, 30000);
    assert_int_equal(sqlite3_db_config(importer, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL),
                     SQLITE_OK);
    assert_int_equal(
        sqlite3_exec(importer, "INSERT INTO " TABLE " VALUES (1000, 'new')", NULL, NULL, NULL),
        SQLITE_OK);
    (void)sqlite3_close(importer);
    outsider_writes(fleet, NEW + 1, "new");
    assert_int_equal(look_up(&fleet->a, NEW, KW_FRESH).status, KW_ABSENT);

    assert_ok(kw_guard_rebuild(fleet->a.guard, NULL, NULL), NULL);
    assert_eventually(stats_of(&fleet->a).hidden_rows == 1);
    assert_filter_knows(&fleet->a, NEW);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FEED(a_builder_that_is_killed_leaves_the_file_to_the_next, SQLITE_FEED),
        ON_FEED(one_scans_and_the_other_adopts_and_replays, SQLITE_FEED),
        ON_FEED(one_scans_and_the_other_adopts_and_replays, POSTGRES_FEED),
        ON_FEED(one_scans_and_the_other_adopts_and_replays, STREAM_FEED),
        ON_FEED(a_rebuild_finds_a_row_that_was_written_with_triggers_off, SQLITE_FEED),
    };
    return cmocka_run_group_tests(tests, NULL, fleet_stop_servers);
}
