/* Loads: one for each key at a time, within the limit and the deadline, and racing with writes. */
#include "rig.h"

#define CROWD 100

static job *begin_held_load(instance *self, int id, kw_duration timeout) {
    cue_arm(&self->at.after_load);
    job *leader = begin_ask_with(self, id, 0, timeout);
    cue_await(&self->at.after_load);
    return leader;
}

static void begin_crowd(job **crowd, int id) {
    crowd[0] = begin_held_load(A, id, 0);
    for (int i = 1; i < CROWD; i++) {
        crowd[i] = begin_ask(A, id);
    }
    for (int i = 1; i < CROWD; i++) {
        await_blocked(crowd[i]);
    }
}

TEST(a_hundred_callers_of_a_cold_key_share_one_load) {
    commit(7, 1);
    start(A);
    job *crowd[CROWD];
    begin_crowd(crowd, 7);
    cue_release(&A->at.after_load);
    for (int i = 0; i < CROWD; i++) {
        assert_int_equal(finish(crowd[i]).version, 1);
    }
    assert_int_equal(A->loads, 1);
}

TEST(a_failed_load_fails_every_waiter_and_is_not_kept) {
    commit(7, 1);
    start(A);
    job *crowd[CROWD];
    begin_crowd(crowd, 7);
    A->load_status = KW_ERR_IO;
    cue_release(&A->at.after_load);
    for (int i = 0; i < CROWD; i++) {
        assert_refused(finish(crowd[i]), KW_ERR_IO);
        assert_contains(crowd[i]->answer.error.message, "the table is on fire");
    }
    assert_int_equal(A->loads, 1);
    assert_int_equal(cache_peek(7, NULL), -1);
    A->load_status = KW_OK;
    assert_loaded(ask(A, 7), 1);
}

TEST(a_stalled_database_holds_nobody_past_the_deadline) {
    commit_range(1, CROWD, 1);
    start(A);
    A->loads_stall = true;
    job *patient = begin_ask(A, 1);
    assert_eventually(A->loading == 1);
    job *crowd[CROWD];
    for (int i = 0; i < CROWD; i++) { /* joiners, leaders and queuers */
        crowd[i] = begin_ask_with(A, i % 2 == 0 ? 1 : i, 0, KW_MILLISECONDS(20 + i));
    }
    for (int i = 0; i < CROWD; i++) {
        const kw_status status = finish(crowd[i]).status;
        assert_true(status == KW_ERR_TIMEOUT || status == KW_BUSY);
    }
    assert_false(patient->done);
    assert_in_range(A->most_loading, 1, 8);
    A->loads_stall = false;
    assert_loaded(finish(patient), 1);
}

TEST(a_leaders_short_deadline_does_not_fail_its_joiners) {
    commit(7, 1);
    start(A);
    job *leader = begin_held_load(A, 7, KW_SECONDS(5));
    job *joiner = begin_ask(A, 7);
    await_blocked(joiner);
    A->load_status = KW_ERR_TIMEOUT;
    cue_arm(&A->at.before_cache[REMOVE]);
    cue_release(&A->at.after_load);
    cue_await(&A->at.before_cache[REMOVE]);
    A->load_status = KW_OK;
    cue_release(&A->at.before_cache[REMOVE]);
    assert_refused(finish(leader), KW_ERR_TIMEOUT);
    assert_loaded(finish(joiner), 1);
}

TEST(keys_asked_for_and_then_inserted_are_found_at_once) {
    commit_range(1, 100, 1);
    A->options.mode = KW_MODE_OFF; /* so that every one of them is remembered */
    start(A);
    for (int id = 101; id <= 200; id++) {
        assert_absent(ask(A, id), KW_LAYER_DATABASE);
        assert_absent(ask(A, id), KW_LAYER_REMEMBERED);
    }
    assert_ok(kw_guard_set_mode(A->guard, KW_MODE_ENFORCE, NULL), NULL);
    for (int id = 101; id <= 200; id++) {
        assert_absent(ask(A, id), KW_LAYER_FILTER);
        write_through(A, id, 1);
        assert_loaded(ask(A, id), 1);
    }
}

static void race_a_load_with_a_write(int first_version) {
    start(A);
    write_through(A, 7, first_version);
    job *old = begin_held_load(A, 7, 0);
    write_through(A, 7, 2);
    job *later = begin_ask(A, 7);
    await_blocked(later);
    cue_release(&A->at.after_load);
    assert_int_equal(finish(old).version, first_version);
    assert_loaded(finish(later), 2);
    assert_int_equal(ask(A, 7).version, 2);
}

TEST(a_load_of_an_old_version_is_neither_joined_nor_kept) {
    race_a_load_with_a_write(1);
}

TEST(a_load_of_no_row_is_neither_joined_nor_remembered) {
    race_a_load_with_a_write(0);
}

TEST(misses_expire_and_stay_within_their_memory) {
    A->options.mode = KW_MODE_OFF;
    A->options.max_miss_bytes = 65536;
    start(A);
    for (int id = 1; id <= 3000; id++) {
        assert_absent(ask(A, id), KW_LAYER_DATABASE);
    }
    assert_in_range(stats_of(A).remembered_misses, 500, 65536 / 64);
    assert_int_equal(cache_peek(3000, NULL), -1);
    assert_absent(ask(A, 1), KW_LAYER_DATABASE);
    advance(KW_SECONDS(30) - 1);
    assert_absent(ask(A, 3000), KW_LAYER_REMEMBERED);
    advance(1);
    assert_absent(ask(A, 3000), KW_LAYER_DATABASE);
    assert_int_equal(stats_of(A).remembered_misses, 1);
}

TEST(a_miss_that_lands_during_the_cache_read_is_not_loaded_again) {
    start(A);
    write_through(A, 7, 0);
    cue_arm(&A->at.after_cache[GET]);
    job *late = begin_ask(A, 7);
    cue_await(&A->at.after_cache[GET]);
    assert_absent(ask(A, 7), KW_LAYER_DATABASE);
    cue_release(&A->at.after_cache[GET]);
    assert_absent(finish(late), KW_LAYER_REMEMBERED);
}

TEST(loads_queue_and_then_are_refused) {
    commit_range(1, 10, 1);
    A->options.max_loads = 2;
    A->options.max_queued_loads = 3;
    start(A);
    A->loads_stall = true;
    job *jobs[5];
    for (int i = 0; i < 5; i++) {
        jobs[i] = begin_ask(A, i + 1);
    }
    assert_eventually(A->loading == 2 && stats_of(A).loads_queued == 3);
    const answer refused = ask(A, 6);
    assert_refused(refused, KW_BUSY);
    assert_contains(refused.error.message, "2 running, 3 queued");
    assert_int_equal(cache_peek(6, NULL), -1);

    assert_ok(kw_guard_set_max_loads(A->guard, 4, NULL), NULL);
    assert_eventually(A->loading == 4);
    assert_int_equal(stats_of(A).loads_queued, 1);
    A->loads_stall = false;
    for (int i = 0; i < 5; i++) {
        assert_loaded(finish(jobs[i]), 1);
    }
    assert_int_equal(A->most_loading, 4);
    assert_int_equal(stats_of(A).busy_answers, 1);
}

TEST(a_detached_load_still_counts_against_the_limit) {
    commit(7, 1);
    A->options.max_loads = 1;
    start(A);
    (void)begin_held_load(A, 7, 0);
    write_through(A, 7, 2);
    assert_refused(ask_with(A, 7, 0, KW_MILLISECONDS(10)), KW_BUSY);
}

static kw_status said;
static bool calls_found;

static kw_status slip(void *context, kw_load *load, kw_error *error) {
    (void)context;
    (void)error;
    if (calls_found) {
        (void)load->found(load, NULL, 0);
    }
    return said;
}

TEST(a_loaders_slip_is_never_absent) {
    commit(7, 1);
    A->source.load = slip;
    start(A);
    said = KW_OK;
    assert_refused(ask(A, 7), KW_ERR_MISUSE);
    said = KW_CONFLICT;
    assert_refused(ask(A, 7), KW_ERR_IO);
    said = KW_BUSY;
    assert_refused(ask(A, 7), KW_BUSY);
    calls_found = true;
    said = KW_ABSENT;
    assert_refused(ask(A, 7), KW_ERR_MISUSE);
    said = KW_OK;
    assert_loaded(ask(A, 7), 0); /* an empty value is a value */
    assert_hit(ask(A, 7), 0);
}

static kw_status ask_for_own_key(void *context, kw_load *load, kw_error *error) {
    const answer inner = ask(context, (int)load->integer);
    *error = inner.error;
    return inner.status;
}

TEST(a_loader_that_asks_for_its_own_key_gets_an_error) {
    commit(7, 1);
    A->source.load = ask_for_own_key;
    start(A);
    const answer got = ask(A, 7);
    assert_refused(got, KW_ERR_MISUSE);
    assert_contains(got.error.message, "a key that it is loading");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_hundred_callers_of_a_cold_key_share_one_load),
        rig_test(a_failed_load_fails_every_waiter_and_is_not_kept),
        rig_test(a_stalled_database_holds_nobody_past_the_deadline),
        rig_test(a_leaders_short_deadline_does_not_fail_its_joiners),
        rig_test(keys_asked_for_and_then_inserted_are_found_at_once),
        rig_test(a_load_of_an_old_version_is_neither_joined_nor_kept),
        rig_test(a_load_of_no_row_is_neither_joined_nor_remembered),
        rig_test(misses_expire_and_stay_within_their_memory),
        rig_test(a_miss_that_lands_during_the_cache_read_is_not_loaded_again),
        rig_test(loads_queue_and_then_are_refused),
        rig_test(a_detached_load_still_counts_against_the_limit),
        rig_test(a_loaders_slip_is_never_absent),
        rig_test(a_loader_that_asks_for_its_own_key_gets_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
