/* The filter's life: the first one, rebuilds and their schedule, failures and interruptions. */
#include "rig.h"

#include <sched.h>

static void request_rebuild(void) {
    const kw_call call = {.size = sizeof call, .flags = KW_NOWAIT};
    assert_ok(kw_guard_rebuild(A->guard, &call, NULL), NULL);
}

/* The rebuilder looks at an injected clock every millisecond, so this gives it many chances. */
static void assert_scans_stay_at(int scans) {
    const kw_instant until = kw_now() + KW_MILLISECONDS(20);
    assert_eventually(kw_now() > until);
    assert_int_equal(A->scans, scans);
}

TEST(junk_stops_at_the_filter_and_rows_do_not) {
    commit_range(1, 100, 1);
    start(A);
    assert_absent(ask(A, 101), KW_LAYER_FILTER);
    assert_int_equal(kw_check(A->guard, "101", 3, NULL, NULL), KW_ABSENT);
    assert_int_equal(kw_check(A->guard, "100", 3, NULL, NULL), KW_OK);
    assert_int_equal(A->loads + A->cache_calls[GET], 0);
    assert_loaded(ask(A, 7), 1);
    assert_hit(ask(A, 7), 1);
    assert_ptr_equal(A->last_call_context, A);
}

TEST(deleted_keys_leave_with_a_rebuild) {
    commit_range(1, 100, 1);
    start(A);
    write_through(A, 7, 0);
    assert_absent(ask(A, 7), KW_LAYER_DATABASE);
    assert_absent(ask(A, 7), KW_LAYER_REMEMBERED);
    rebuild(A);
    assert_absent(ask(A, 7), KW_LAYER_FILTER);
    assert_int_equal(stats_of(A).filter_keys, 99);
}

TEST(a_scan_that_fails_halfway_is_discarded) {
    commit_range(1, 1000, 1);
    start(A);
    A->scan_fails_at = 500;
    kw_error error;
    assert_int_equal(kw_guard_rebuild(A->guard, NULL, &error), KW_ERR_IO);
    assert_contains(error.message, "the scan tripped");
    assert_contains(stats_of(A).rebuild_error, "the scan tripped");
    for (int id = 1; id <= 1000; id++) {
        assert_loaded(ask(A, id), 1);
    }
    assert_absent(ask(A, 1001), KW_LAYER_FILTER);
}

TEST(a_scan_that_returns_an_answer_has_failed) {
    commit(1, 1);
    A->scan_status = KW_ABSENT;
    kw_error error;
    assert_int_equal(kw_guard_open(&A->guard, &A->options, &error), KW_ERR_IO);
    assert_null(A->guard);
    assert_contains(error.message, "the scan failed");
}

TEST(a_failed_scan_is_retried_with_back_off) {
    start(A);
    A->scan_status = KW_ERR_IO;
    assert_int_equal(kw_guard_rebuild(A->guard, NULL, NULL), KW_ERR_IO);
    assert_scans_stay_at(2);
    advance(KW_MILLISECONDS(301));
    assert_eventually(stats_of(A).rebuild_errors == 2 && !stats_of(A).rebuild_running);
    A->scan_status = KW_OK;
    advance(KW_MILLISECONDS(301));
    assert_scans_stay_at(3);
    advance(KW_MILLISECONDS(301));
    assert_eventually(stats_of(A).rebuilds == 2 && stats_of(A).rebuild_error[0] == '\0');
}

TEST(an_insert_that_the_scan_has_passed_reaches_the_next_filter) {
    start(A);
    cue_arm(&A->at.after_scan);
    request_rebuild();
    cue_await(&A->at.after_scan);
    write_through(A, 7, 1);
    assert_loaded(ask(A, 7), 1);
    cue_release(&A->at.after_scan);
    assert_eventually(stats_of(A).rebuilds == 2);
    assert_hit(ask(A, 7), 1);
}

TEST(a_delete_is_only_a_hint) {
    start(A);
    commit(7, 1); /* inserted again before the delete was reported */
    assert_ok(report(A, 7, KW_DELETED), NULL);
    assert_loaded(ask(A, 7), 1);
}

static atomic_int inserted;
static atomic_bool enough;

static void keep_inserting(job *job) {
    for (int id = 2001; !enough && id < 12000; id++) {
        while (!enough && id > 2000 + 100 * A->scans) { /* some during every rebuild */
            sched_yield();
        }
        commit(id, 1);
        job->answer.version += report(A, id, 0) != KW_OK;
        inserted = id;
    }
}

static void keep_asking(job *job) {
    for (int i = 0; !enough; i++) {
        const int newest = inserted;
        job->answer.version += ask(A, newest).status != KW_OK;
        job->answer.version += ask(A, 1 + i * 7 % newest).status != KW_OK;
    }
}

TEST(a_hundred_rebuilds_under_lookups_and_inserts) {
    commit_range(1, 2000, 1);
    inserted = 2000;
    A->options.error_rate = 0.001;
    start(A);
    job *jobs[] = {begin_job((job){.run = keep_inserting}), begin_job((job){.run = keep_asking}),
                   begin_job((job){.run = keep_asking})};
    for (int i = 0; i < 100; i++) {
        rebuild(A);
    }
    enough = true;
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(finish(jobs[i]).version, 0);
    }
    assert_int_equal(stats_of(A).rebuilds, 101);
}

TEST(rebuilds_follow_a_jittered_schedule) {
    A->options.rebuild_every = KW_MINUTES(100);
    start(A);
    advance(KW_MINUTES(79));
    assert_scans_stay_at(1);
    advance(KW_MINUTES(42));
    assert_eventually(stats_of(A).rebuilds == 2);
    assert_scans_stay_at(2);
}

TEST(deletes_bring_a_rebuild_forward_but_not_too_often) {
    commit_range(1, 100, 1);
    A->options.early_rebuild_gap = 0;
    start(A);
    for (int id = 1; id <= 10; id++) {
        write_through(A, id, 0);
    }
    assert_scans_stay_at(1);
    write_through(A, 11, 0);
    assert_eventually(stats_of(A).rebuilds == 2 && !stats_of(A).rebuild_running);
    for (int id = 12; id <= 40; id++) {
        write_through(A, id, 0);
    }
    assert_scans_stay_at(2);
    advance(KW_MINUTES(1));
    assert_eventually(stats_of(A).rebuilds == 3);
    assert_absent(ask(A, 40), KW_LAYER_FILTER);
}

TEST(growth_brings_a_rebuild_forward) {
    commit_range(1, 1000, 1);
    A->options.early_rebuild_gap = 0;
    start(A);
    assert_int_equal(stats_of(A).filter_capacity, 1250);
    for (int id = 1001; id <= 1250; id++) {
        write_through(A, id, 1);
    }
    assert_scans_stay_at(1);
    write_through(A, 1251, 1);
    assert_eventually(stats_of(A).filter_capacity > 1500);
    assert_true(stats_of(A).expected_error_ratio < RIG_ERROR_RATE);
}

TEST(dense_ids_get_a_bitmap_unless_that_is_ruled_out) {
    commit_range(1, 100000, 1);
    A->options.error_rate = B->options.error_rate = 0.001;
    B->options.force_bloom = true;
    start(A);
    start(B);
    assert_string_equal(stats_of(A).filter_kind, "bitmap");
    assert_in_range(8 * stats_of(A).filter_bytes, 100000, 101000);
    assert_true(stats_of(A).expected_error_ratio == 0);
    assert_string_equal(stats_of(B).filter_kind, "bloom");
    assert_in_range(8 * stats_of(B).filter_bytes, 1600000, 1750000);
}

TEST(a_table_that_grows_from_empty_keeps_its_rate_and_its_count) {
    A->options.error_rate = 0.01;
    start(A);
    for (int id = 1; id <= 50000; id++) {
        write_through(A, id, 1);
    }
    for (int id = 100000; id < 150000; id++) {
        assert_int_equal(ask(A, id).status, KW_ABSENT);
    }
    const kw_stats stats = stats_of(A);
    assert_true(stats.filter_trusted && stats.rebuilds == 1);
    assert_in_range(stats.filter_keys, 49900, 50000);
    assert_true(stats.observed_error_ratio < 0.01 && stats.expected_error_ratio < 0.01);
}

TEST(loads_for_rows_that_have_gone_bring_a_rebuild_forward) {
    commit_range(1, 10000, 1);
    A->options.early_rebuild_gap = 0;
    start(A);
    for (int id = 1; id <= 600; id++) {
        write_through(A, id, 0); /* too few to call for a rebuild by themselves */
    }
    for (int id = 1; id <= 255; id++) {
        assert_absent(ask(A, id), KW_LAYER_DATABASE);
    }
    assert_scans_stay_at(1);
    assert_absent(ask(A, 256), KW_LAYER_DATABASE);
    assert_eventually(stats_of(A).rebuilds == 2);
    assert_absent(ask(A, 600), KW_LAYER_FILTER);
}

TEST(false_positives_at_the_target_rate_do_not) {
    commit_range(1, 10000, 1);
    A->options.early_rebuild_gap = 0;
    A->options.error_rate = 0.05;
    A->options.force_bloom = true;
    start(A);
    for (int id = 20000; id < 50000; id++) {
        assert_int_equal(ask(A, id).status, KW_ABSENT);
    }
    assert_true(stats_of(A).false_positives > 1000);
    assert_scans_stay_at(1);
}

TEST(a_flood_of_deleted_keys_leaves_loads_for_real_ones) {
    commit_range(1, 100, 1);
    A->options.max_loads = 4;
    start(A);
    for (int id = 1; id <= 6; id++) {
        write_through(A, id, 0);
    }
    write_through(A, 6, 2);
    A->loads_stall = true;
    job *jobs[5];
    for (int id = 1; id <= 4; id++) {
        jobs[id - 1] = begin_ask(A, id);
    }
    assert_eventually(stats_of(A).loads_running + stats_of(A).loads_queued == 4);
    assert_int_equal(stats_of(A).loads_running, 1);
    jobs[4] = begin_ask(A, 6);
    assert_eventually(stats_of(A).loads_running == 2);
    A->loads_stall = false;
    for (size_t i = 0; i < 4; i++) {
        assert_absent(finish(jobs[i]), KW_LAYER_DATABASE);
    }
    assert_loaded(finish(jobs[4]), 2);
}

TEST(each_filter_has_its_own_false_positives) {
    commit_range(1, 2000, 1);
    A->options.error_rate = 0.05;
    A->options.force_bloom = true;
    start(A);
    int fooling[20];
    for (int id = 3000, found = 0; found < 20; id++) {
        if (ask(A, id).layer != KW_LAYER_FILTER) {
            fooling[found++] = id;
        }
    }
    assert_int_equal(stats_of(A).false_positives, 20);
    assert_in_range(stats_of(A).observed_error_ratio * 1000, 3, 150);
    rebuild(A);
    assert_true(stats_of(A).observed_error_ratio == 0);
    int still = 0;
    for (int i = 0; i < 20; i++) {
        still += ask(A, fooling[i]).layer != KW_LAYER_FILTER;
    }
    assert_true(still < 10);
}

static _Atomic uint64_t progress_calls, last_scanned;

static void note_progress(void *context, uint64_t scanned, uint64_t expected) {
    (void)context;
    (void)expected;
    progress_calls++;
    last_scanned = scanned;
}

TEST(a_source_that_cannot_count_gets_a_filter_of_the_right_size) {
    commit_range(1, 100000, 1);
    A->source.count = NULL;
    A->options.progress = note_progress;
    start(A);
    assert_int_equal(stats_of(A).filter_capacity, 125000);
    assert_int_equal(stats_of(A).rebuilds, 1);
    assert_int_equal(last_scanned, 100000);
    assert_true(progress_calls >= 2);
    assert_int_equal(A->scans, 1);
    assert_int_equal(stats_of(A).scans, 1);
}

TEST(lookups_pass_until_the_first_filter) {
    commit(1, 1);
    A->options.open_without_filter = true;
    cue_arm(&A->at.before_scan);
    start(A);
    assert_string_equal(stats_of(A).trust, "no_filter");
    assert_loaded(ask(A, 1), 1);
    assert_absent(ask(A, 2), KW_LAYER_DATABASE);
    cue_release(&A->at.before_scan);
    assert_eventually(stats_of(A).filter_trusted);
    assert_absent(ask(A, 3), KW_LAYER_FILTER);
}

TEST(close_interrupts_a_scan) {
    A->scan_never_ends = true;
    A->options.open_without_filter = true;
    start(A);
    assert_eventually(stats_of(A).rebuild_keys_scanned > 0);
    stop(A);
    assert_false(logged(A, "not rebuilt"));
}

TEST(a_rebuild_that_is_asked_for_begins_afterwards) {
    start(A);
    cue_arm(&A->at.after_scan);
    request_rebuild();
    cue_await(&A->at.after_scan);
    commit_unlogged(7, 1);
    const kw_call hurried = {.size = sizeof hurried, .timeout = KW_MILLISECONDS(1)};
    assert_int_equal(kw_guard_rebuild(A->guard, &hurried, NULL), KW_ERR_TIMEOUT);
    cue_release(&A->at.after_scan);
    assert_eventually(stats_of(A).rebuilds == 3);
    assert_loaded(ask(A, 7), 1);
}

TEST(a_throttled_scan_keeps_to_its_rate) {
    commit_range(1, 1000, 1);
    A->options.scan_keys_per_second = 256;
    A->options.open_without_filter = true;
    start(A);
    for (uint64_t second = 1; second <= 3; second++) {
        assert_eventually(stats_of(A).rebuild_keys_scanned >= 256 * second);
        assert_scans_stay_at(1);
        assert_int_equal(stats_of(A).rebuild_keys_scanned, 256 * second);
        advance(KW_SECONDS(1));
    }
    assert_eventually(stats_of(A).filter_ready);
}

TEST(a_pause_holds_a_running_rebuild_and_starts_no_other) {
    commit_range(1, 1000, 1);
    start(A);
    assert_ok(kw_guard_pause_rebuilds(A->guard, true, NULL), NULL);
    cue_arm(&A->at.before_scan);
    request_rebuild();
    assert_scans_stay_at(1);
    assert_ok(kw_guard_pause_rebuilds(A->guard, false, NULL), NULL);
    cue_await(&A->at.before_scan);
    assert_ok(kw_guard_pause_rebuilds(A->guard, true, NULL), NULL);
    cue_release(&A->at.before_scan);
    assert_scans_stay_at(2);
    assert_true(stats_of(A).rebuild_running && stats_of(A).rebuild_paused);
    assert_ok(kw_guard_pause_rebuilds(A->guard, false, NULL), NULL);
    assert_eventually(stats_of(A).rebuilds == 2);
}

TEST(a_filter_past_its_age_is_not_trusted) {
    commit(1, 1);
    A->options.max_filter_age = KW_MINUTES(2);
    start(A);
    assert_loaded(ask(A, 1), 1);
    A->scan_status = KW_ERR_IO;
    commit_unlogged(2, 1);
    advance(KW_MINUTES(2) - 1);
    assert_absent(ask(A, 2), KW_LAYER_FILTER);
    advance(1);
    assert_string_equal(stats_of(A).trust, "filter_too_old");
    assert_loaded(ask(A, 2), 1);
    assert_stale(ask(A, 1), 1);
    A->scan_status = KW_OK;
    assert_eventually((advance(KW_MILLISECONDS(10)), stats_of(A).filter_trusted));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(junk_stops_at_the_filter_and_rows_do_not),
        rig_test(deleted_keys_leave_with_a_rebuild),
        rig_test(a_scan_that_fails_halfway_is_discarded),
        rig_test(a_scan_that_returns_an_answer_has_failed),
        rig_test(a_failed_scan_is_retried_with_back_off),
        rig_test(an_insert_that_the_scan_has_passed_reaches_the_next_filter),
        rig_test(a_delete_is_only_a_hint),
        rig_test(a_hundred_rebuilds_under_lookups_and_inserts),
        rig_test(rebuilds_follow_a_jittered_schedule),
        rig_test(deletes_bring_a_rebuild_forward_but_not_too_often),
        rig_test(growth_brings_a_rebuild_forward),
        rig_test(dense_ids_get_a_bitmap_unless_that_is_ruled_out),
        rig_test(a_table_that_grows_from_empty_keeps_its_rate_and_its_count),
        rig_test(loads_for_rows_that_have_gone_bring_a_rebuild_forward),
        rig_test(false_positives_at_the_target_rate_do_not),
        rig_test(a_flood_of_deleted_keys_leaves_loads_for_real_ones),
        rig_test(each_filter_has_its_own_false_positives),
        rig_test(a_source_that_cannot_count_gets_a_filter_of_the_right_size),
        rig_test(lookups_pass_until_the_first_filter),
        rig_test(close_interrupts_a_scan),
        rig_test(a_rebuild_that_is_asked_for_begins_afterwards),
        rig_test(a_throttled_scan_keeps_to_its_rate),
        rig_test(a_pause_holds_a_running_rebuild_and_starts_no_other),
        rig_test(a_filter_past_its_age_is_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
