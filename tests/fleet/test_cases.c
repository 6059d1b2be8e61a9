/* What a fleet relies on: one guard's writes, and those of outsiders, are seen by the others. */
#include "fixture.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NEW = 1000, JUNK = 100000000, TRIES = 1000 };

#define SHORT_LAG KW_MILLISECONDS(20)

typedef struct crowd {
    fleet *fleet;
    pthread_t threads[8];
    atomic_int turns;
    atomic_int successes;
    atomic_bool dismissed;
} crowd;

static void crowd_start(crowd *crowd, void *(*run)(void *)) {
    for (size_t i = 0; i < sizeof crowd->threads / sizeof crowd->threads[0]; i++) {
        assert_int_equal(pthread_create(&crowd->threads[i], NULL, run, crowd), 0);
    }
}

static void crowd_join(crowd *crowd) {
    crowd->dismissed = true;
    for (size_t i = 0; i < sizeof crowd->threads / sizeof crowd->threads[0]; i++) {
        pthread_join(crowd->threads[i], NULL);
    }
}

static void wait_out(kw_duration max_lag) {
    for (kw_instant end = kw_now() + max_lag; kw_now() <= end;) {
        usleep(1000);
    }
}

static void *insert_and_settle(void *argument) {
    crowd *self = argument;
    fleet *fleet = self->fleet;
    test_sql *connection = outsider_open(&fleet->backends);
    for (int turn; (turn = self->turns++) < TRIES;) {
        int key = NEW + turn;
        self->successes += look_up(&fleet->b, key, 0).status == KW_ABSENT &&
                           test_sql_try(connection, INSERT_RANGE, key, key, "new") &&
                           report(&fleet->a, key, KW_SETTLE) == KW_OK &&
                           look_up(&fleet->b, key, 0).status == KW_OK;
    }
    test_sql_close(connection);
    return NULL;
}

static void a_settled_insert_is_found_elsewhere_at_once(void **state) {
    fleet *fleet = *state;
    fleet->a.options.max_lag = fleet->b.options.max_lag = KW_MILLISECONDS(8);
    member_open(fleet, &fleet->a);
    member_open(fleet, &fleet->b);
    crowd writers = {.fleet = fleet};
    crowd_start(&writers, insert_and_settle);
    crowd_join(&writers);
    assert_int_equal(writers.successes, TRIES);
    assert_true(stats_of(&fleet->b).filter_rejections > 0);
}

static void a_fresh_lookup_finds_an_outsiders_insert_at_once(void **state) {
    fleet *fleet = *state;
    fleet->b.options.max_lag = KW_MINUTES(60);
    fleet->b.options.poll_every = KW_MINUTES(10);
    member_open(fleet, &fleet->b);
    for (int key = NEW; key < NEW + TRIES; key++) {
        assert_int_equal(look_up(&fleet->b, key, 0).status, KW_ABSENT);
        outsider_writes(fleet, key, "new");
        assert_found(&fleet->b, key, KW_FRESH, "new");
    }
}

static void a_guard_that_is_cut_off_stops_trusting_and_recovers(void **state) {
    fleet *fleet = *state;
    member *b = &fleet->b;
    b->options.max_lag = SHORT_LAG;
    member_open(fleet, &fleet->a);
    member_open(fleet, b);
    assert_int_equal(look_up(b, NEW, 0).status, KW_ABSENT);

    b->feed_health = FEED_CUT_OFF;
    assert_eventually(stats_of(b).feed_errors > 0);
    outsider_runs(fleet, INSERT_RANGE, NEW, NEW, "new");
    assert_int_equal(report(&fleet->a, NEW, 0), KW_OK);
    wait_out(SHORT_LAG);
    assert_found(b, NEW, 0, "new");
    kw_stats stats = stats_of(b);
    assert_false(stats.filter_trusted);
    assert_string_equal(stats.trust, "feed_failing");
    assert_contains(stats.feed_error, "the cable is out");

    b->feed_health = FEED_WELL;
    assert_eventually(stats_of(b).filter_trusted);
    assert_found(b, NEW, 0, "new");
    assert_int_equal(stats_of(b).rebuilds, 1);
}

static void rebuild_without_the_new_row(const member *member) {
    kw_error error;
    assert_ok(kw_guard_rebuild(member->guard, NULL, &error), &error);
    assert_int_equal(look_up(member, NEW, KW_FRESH).status, KW_ABSENT);
}

static void a_rebuild_within_an_uncommitted_insert_does_not_lose_it(void **state) {
    fleet *fleet = *state;
    member_open(fleet, &fleet->a);
    member_open(fleet, &fleet->b);
    assert_true(outsider_begin(fleet->outsider));
    outsider_runs(fleet, INSERT_RANGE, NEW, NEW, "new");
    rebuild_without_the_new_row(&fleet->a);
    rebuild_without_the_new_row(&fleet->b);
    outsider_runs(fleet, "COMMIT");
    assert_int_equal(report(&fleet->a, NEW, 0), KW_OK);
    assert_found(&fleet->a, NEW, 0, "new");
    assert_found(&fleet->b, NEW, KW_FRESH, "new");
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* The default rate is 0.1%. */
static bool rate_is_on_target(const member *member) {
    int passed = 0;
    for (int key = JUNK; key < JUNK + 50000 && passed <= 100; key++) {
        passed += check(member, key) != KW_ABSENT;
    }
    return passed <= 100;
}

/* The end of the range is the last that the feed delivers. */
static bool has_absorbed(const member *member, int rows) {
    static int offset;
    for (int i = 0; i < 20; i++) {
        offset = (offset + 7919) % rows;
        assert_int_equal(check(member, NEW + rows - 1 - i), KW_OK);
        assert_found(member, NEW + offset, 0, "new");
    }
    kw_stats stats = stats_of(member);
    assert_true(stats.dirty_keys < member->options.max_dirty_bytes / 16);
    return stats.filter_trusted && stats.filter_capacity >= (uint64_t)rows &&
           rate_is_on_target(member);
}

static void a_bulk_insert_is_never_denied_and_is_absorbed(void **state) {
    fleet *fleet = *state;
    member *b = &fleet->b;
    int rows = SANITIZED ? 100000 : 1000000;
    b->options.max_lag = SHORT_LAG;
    b->options.early_rebuild_gap = SHORT_LAG;
    b->options.max_dirty_bytes = 1 << 20;
    member_open(fleet, b);
    long before = peak_kilobytes();

    outsider_runs(fleet, INSERT_RANGE, NEW, NEW + rows - 1, "new");
    wait_out(SHORT_LAG);
    assert_eventually(has_absorbed(b, rows));
    /* Holding each key would take twice this. A sanitizer's own memory hides the figure. */
    assert_true(SANITIZED || peak_kilobytes() - before < 24 << 10);
}

static struct {
    const kw_source *real;
    atomic_int held;
    atomic_bool released;
} junk_loads;

/* A database on which junk is slow, so that the flood keeps every load slot that it can get. */
static kw_status load_holding_junk(void *context, kw_load *load, kw_error *error) {
    if (load->key.length > 4) {
        for (junk_loads.held++; !junk_loads.released;) {
            usleep(1000);
        }
    }
    return junk_loads.real->load(context, load, error);
}

static void *flood(void *argument) {
    crowd *self = argument;
    while (!self->dismissed) {
        look_up(&self->fleet->b, JUNK + self->turns++, 0);
        usleep(100);
    }
    return NULL;
}

static void real_keys_get_through_a_flood_while_the_feed_is_behind(void **state) {
    fleet *fleet = *state;
    member *b = &fleet->b;
    b->options.max_lag = SHORT_LAG;
    b->options.error_rate = 1e-9; /* junk that passed the filter would count as real */
    b->options.max_loads = 4;
    b->options.max_queued_loads = 2;
    b->load = load_holding_junk;
    member_open(fleet, b);
    junk_loads.real = b->parts.source;
    b->feed_health = FEED_BEHIND;
    assert_eventually(stats_of(b).feed_lag_seconds > 1);
    assert_string_equal(stats_of(b).trust, "feed_behind");

    static crowd junk; /* outlives a failed assertion */
    junk.fleet = fleet;
    crowd_start(&junk, flood);
    assert_eventually(junk_loads.held > 0 && stats_of(b).busy_answers > 100);
    int found = 0;
    for (int key = 1; key <= STOCK; key++) {
        found += look_up(b, key, 0).status == KW_OK;
    }
    junk_loads.released = true;
    crowd_join(&junk);
    assert_int_equal(found, STOCK);
}

static void a_restart_keeps_the_shared_cache_warm(void **state) {
    fleet *fleet = *state;
    member *b = &fleet->b;
    member_open(fleet, b);
    for (int key = 1; key <= STOCK; key++) {
        assert_found(b, key, 0, "stock");
    }
    member_close(b);
    outsider_writes(fleet, STOCK, "changed"); /* with no guard running to remove the old value */

    member_open(fleet, b);
    for (int key = 1; key < STOCK; key++) {
        answer seen = look_up(b, key, 0);
        assert_int_equal(seen.layer, KW_LAYER_CACHE);
        assert_false(seen.stale);
    }
    assert_int_equal(stats_of(b).database_loads, 0);
    assert_found(b, STOCK, 0, "changed");
}

#define ON_BOTH_FEEDS(test) ON_FEED(test, SQLITE_FEED), ON_FEED(test, STREAM_FEED)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FEED(a_bulk_insert_is_never_denied_and_is_absorbed, SQLITE_FEED), /* first, for memory */
        ON_BOTH_FEEDS(a_settled_insert_is_found_elsewhere_at_once),
        ON_BOTH_FEEDS(a_fresh_lookup_finds_an_outsiders_insert_at_once),
        ON_BOTH_FEEDS(a_guard_that_is_cut_off_stops_trusting_and_recovers),
        ON_BOTH_FEEDS(a_rebuild_within_an_uncommitted_insert_does_not_lose_it),
        ON_FEED(real_keys_get_through_a_flood_while_the_feed_is_behind, SQLITE_FEED),
        ON_BOTH_FEEDS(a_restart_keeps_the_shared_cache_warm),
    };
    return cmocka_run_group_tests(tests, NULL, fleet_stop_servers);
}
