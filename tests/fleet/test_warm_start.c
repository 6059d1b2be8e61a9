/* Starting from a saved filter, on each real feed. */
#include "fixture.h"

#include "support/redis_cli.h"

#include <stdio.h>
#include <unistd.h>

enum { NEW = 1000, NEW_ROWS = 20, JUNK = 100000000 };

/* A start replays one value TTL of the feed. With a long one, that alone would find the new rows.
 */
static void save_a_filter(fleet *fleet) {
    fleet->a.options.value_ttl = fleet->a.options.max_clock_skew = KW_MILLISECONDS(1);
    fleet->a.options.snapshot_path = fleet->snapshot_path;
    member_open(fleet, &fleet->a);
    assert_true(fleet->a.scanned);
    member_close(&fleet->a);
}

static void write_while_it_is_down(fleet *fleet) {
    for (int key = NEW; key < NEW + NEW_ROWS; key++) {
        outsider_writes(fleet, key, "new");
    }
    usleep(20000); /* longer than that replay */
}

static void assert_filter_knows_the_new_rows(const member *member) {
    for (int key = NEW; key < NEW + NEW_ROWS; key++) {
        assert_found(member, key, 0, "new");
    }
    for (int key = JUNK; key < JUNK + 100; key++) {
        assert_int_equal(look_up(member, key, 0).status, KW_ABSENT);
    }
    assert_true(stats_of(member).filter_rejections > 90);
}

static void assert_start_is_warm(fleet *fleet) {
    member_open(fleet, &fleet->a);
    assert_filter_knows_the_new_rows(&fleet->a);
    assert_false(fleet->a.scanned);
    assert_false(fleet->a.warned_of_saved_filter);
}

/* The scan's filter takes the file's place, so the start after that is warm. */
static void assert_file_is_replaced(fleet *fleet) {
    member_open(fleet, &fleet->a);
    assert_filter_knows_the_new_rows(&fleet->a);
    assert_true(fleet->a.scanned);
    assert_true(fleet->a.warned_of_saved_filter);
    assert_int_equal(stats_of(&fleet->a).snapshot_errors, 1);
    member_close(&fleet->a);
    assert_start_is_warm(fleet);
}

static void it_is_trusted_with_no_scan_and_knows_what_it_missed(void **state) {
    fleet *fleet = *state;
    save_a_filter(fleet);
    write_while_it_is_down(fleet);
    assert_start_is_warm(fleet);
    for (int key = 1; key <= STOCK; key++) {
        assert_int_equal(check(&fleet->a, key), KW_OK);
    }
}

static atomic_bool scan_may_end;

static void hold_scan(void *context, uint64_t scanned, uint64_t expected) {
    (void)scanned, (void)expected;
    for (kw_instant limit = kw_now() + KW_SECONDS(20); !scan_may_end && kw_now() < limit;) {
        usleep(1000);
    }
    ((member *)context)->scanned = true;
}

/* Whether open or the rebuilder wakes first is a race, so it is run several times. */
static void open_does_not_wait_for_a_rebuild_that_is_merely_due(void **state) {
    fleet *fleet = *state;
    save_a_filter(fleet);
    fleet->a.options.rebuild_every = KW_MILLISECONDS(1);
    fleet->a.options.progress = hold_scan;
    for (int i = 0; i < 10; i++) {
        scan_may_end = false;
        member_open(fleet, &fleet->a);
        assert_false(fleet->a.scanned);
        scan_may_end = true;
        member_close(&fleet->a);
    }
}

static void a_file_too_old_for_the_log_is_replaced(void **state) {
    fleet *fleet = *state;
    save_a_filter(fleet);
    write_while_it_is_down(fleet);
    if (fleet->kind == STREAM_FEED) {
        test_redis_cli(fleet_redis, "XTRIM " STREAM " MAXLEN 1");
    } else {
        assert_true(outsider_prune_log(fleet->outsider));
    }
    assert_file_is_replaced(fleet);
}

static void a_file_made_for_another_table_is_replaced(void **state) {
    fleet *fleet = *state;
    outsider_runs(fleet, INSERT_RANGE, NEW, NEW + NEW_ROWS - 1, "new");
    outsider_runs(fleet, "CREATE TABLE others (id %s PRIMARY KEY, body TEXT NOT NULL)",
                  fleet->kind == POSTGRES_FEED ? "bigint" : "INTEGER");
    snprintf(fleet->backends.table, sizeof fleet->backends.table, "others");
    fleet_install_feed(fleet);
    save_a_filter(fleet);
    snprintf(fleet->backends.table, sizeof fleet->backends.table, TABLE);
    assert_file_is_replaced(fleet);
}

static void a_file_made_for_another_database_is_replaced(void **state) {
    fleet *fleet = *state;
    save_a_filter(fleet);
    fleet_use_new_database(fleet);
    outsider_runs(fleet, INSERT_RANGE, NEW, NEW + NEW_ROWS - 1, "new");
    fleet_install_feed(fleet);
    assert_file_is_replaced(fleet);
}

#define ON_EACH_FEED(test)                                                                         \
    ON_FEED(test, SQLITE_FEED), ON_FEED(test, POSTGRES_FEED), ON_FEED(test, STREAM_FEED)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EACH_FEED(it_is_trusted_with_no_scan_and_knows_what_it_missed),
        ON_FEED(open_does_not_wait_for_a_rebuild_that_is_merely_due, SQLITE_FEED),
        ON_EACH_FEED(a_file_too_old_for_the_log_is_replaced),
        ON_EACH_FEED(a_file_made_for_another_table_is_replaced),
        ON_EACH_FEED(a_file_made_for_another_database_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, fleet_stop_servers);
}
