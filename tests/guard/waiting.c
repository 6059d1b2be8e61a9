/* Who waits for whose load: batches beside single lookups, hot keys, and keys that share nothing.
 */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char text[KW_MAX_BATCH][8];
static kw_bytes keys[KW_MAX_BATCH];
static kw_result results[KW_MAX_BATCH];

/* Asks for rows 1 to `id`, and answers with how many it found. */
static void get_rows(job *job) {
    const kw_call call = {.size = sizeof call, .timeout = job->timeout};
    for (int i = 0; i < job->id; i++) {
        keys[i] = (kw_bytes){text[i], (size_t)snprintf(text[i], sizeof *text, "%d", i + 1)};
    }
    job->answer.status =
        kw_get_many(A->guard, keys, (size_t)job->id, &call, results, &job->answer.error);
    for (int i = 0; i < job->id; i++) {
        job->answer.version += results[i].status == KW_OK;
        kw_result_release(&results[i]);
    }
}

static kw_source table;
static int poisoned_row, held_row;
static cue at_held_row;
static atomic_int last_loader;

static kw_status load_row(void *context, kw_load *load, kw_error *error) {
    last_loader = gettid();
    if (load->integer == held_row) {
        cue_pass(&at_held_row);
    }
    return load->integer == poisoned_row ? kw_fail(error, KW_ERR_IO, "that row is damaged")
                                         : table.load(context, load, error);
}

static kw_status load_rows(void *context, kw_load *const *loads, size_t count, kw_error *error) {
    kw_status status = KW_OK;
    for (size_t i = 0; status >= KW_OK && i < count; i++) {
        status = load_row(context, loads[i], error);
    }
    return status < KW_OK ? status : KW_OK;
}

static job *begin_batch_held_at(int rows, int held, int poisoned, bool together) {
    commit_range(1, rows, 1);
    table = A->source;
    held_row = held;
    poisoned_row = poisoned;
    A->source.load = load_row;
    A->source.load_many = together ? load_rows : NULL;
    start(A);
    cue_arm(&at_held_row);
    job *batch = begin_job((job){.id = rows, .run = get_rows});
    cue_await(&at_held_row);
    return batch;
}

static void wait_behind_a_failing_batch(bool together) {
    job *batch = begin_batch_held_at(2, 1, 1, together);
    job *second = begin_ask(A, 2);
    await_blocked(second);
    cue_release(&at_held_row);
    assert_int_equal(finish(batch).status, KW_ERR_IO);
    assert_loaded(finish(second), 1);
}

TEST(a_waiter_does_not_get_the_error_of_a_key_before_its_own) {
    wait_behind_a_failing_batch(false);
}

TEST(a_waiter_does_not_get_the_error_of_a_load_of_many) {
    wait_behind_a_failing_batch(true);
}

TEST(a_key_that_a_batch_has_loaded_is_shared_at_once) {
    job *batch = begin_batch_held_at(1000, 900, 0, false);
    const answer early = ask_with(A, 1, 0, KW_SECONDS(2));
    cue_release(&at_held_row);
    assert_loaded(early, 1);
    assert_int_equal(finish(batch).version, 1000);
    assert_int_equal(A->loads, 1000);
}

TEST(a_lookup_overtakes_a_batch_that_is_far_from_its_key) {
    job *batch = begin_batch_held_at(1000, 1, 0, false);
    const answer late = ask_with(A, 1000, 0, KW_SECONDS(2));
    const answer again = ask_with(A, 1000, 0, KW_SECONDS(2));
    cue_release(&at_held_row);
    assert_loaded(late, 1);
    assert_hit(again, 1);
    assert_int_equal(finish(batch).version, 1000);
}

TEST(a_large_batch_does_no_more_work_once_its_time_is_up) {
    commit_range(1, KW_MAX_BATCH - 1, 1);
    start(A);
    A->loads_stall = true;
    const answer got = finish(
        begin_job((job){.id = KW_MAX_BATCH, .timeout = KW_MILLISECONDS(20), .run = get_rows}));
    assert_int_equal(got.status, KW_ERR_TIMEOUT);
    assert_in_range(stats_of(A).load_errors, 0, 1024);
    assert_in_range(A->cache_calls[GET], 0, 1024);
    assert_int_equal(results[KW_MAX_BATCH - 1].status, KW_ERR_TIMEOUT);
    assert_int_equal(stats_of(A).failed_answers, KW_MAX_BATCH);
}

TEST(a_large_batch_with_time_is_answered_whole) {
    commit_range(1, 4000, 1);
    start(A);
    assert_int_equal(finish(begin_job((job){.id = 5000, .run = get_rows})).version, 4000);
    assert_int_equal(A->load_calls, 4);
    assert_int_equal(results[4999].status, KW_ABSENT);
}

TEST(a_key_that_is_written_all_the_time_holds_two_load_slots) {
    commit_range(7, 8, 1);
    start(A);
    A->loads_stall = true;
    job *lookups[12];
    for (int i = 0; i < 12; i++) {
        write_through(A, 7, i + 2);
        lookups[i] = begin_ask(A, 7);
        if (i < 2) {
            assert_eventually(A->loading == i + 1);
        } else {
            await_blocked(lookups[i]);
        }
    }
    assert_int_equal(stats_of(A).loads_running, 2);
    A->loads_stall = false;
    for (int i = 0; i < 12; i++) {
        assert_in_range(finish(lookups[i]).version, i + 2, 13);
    }
    assert_int_equal(A->most_loading, 2);
}

TEST(queued_lookups_share_the_next_load_though_a_write_detaches_it) {
    commit(7, 1);
    table = A->source;
    held_row = poisoned_row = 0;
    A->source.load = load_row;
    start(A);
    A->loads_stall = true;
    job *brief = begin_ask(A, 7);
    assert_eventually(A->loading == 1);
    write_through(A, 7, 2);
    (void)begin_ask(A, 7);
    assert_eventually(A->loading == 2);
    write_through(A, 7, 3);
    job *queued[2] = {begin_ask(A, 7), begin_ask(A, 7)};
    await_blocked(queued[0]);
    await_blocked(queued[1]);

    /* One of the two is held on its way back, while the other's load is overtaken by a write. */
    cue_arm(&A->at.before_cache[GET]);
    cue_arm(&A->at.after_load);
    A->loads_stall = false;
    assert_loaded(finish(brief), 1);
    cue_await(&A->at.before_cache[GET]);
    cue_await(&A->at.after_load);
    write_through(A, 7, 4);
    cue_release(&A->at.before_cache[GET]);
    await_blocked(queued[queued[0]->thread_id == last_loader]);
    cue_release(&A->at.after_load);
    assert_loaded(finish(queued[0]), 3);
    assert_loaded(finish(queued[1]), 3);
    assert_int_equal(A->loads, 3);
    assert_loaded(ask(A, 7), 4);
}

/* A key that ends in '?' is unsure. One that ends in '+' is spelled with 900 zeros in front. */
static kw_status spell(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    (void)context;
    const char last = ((const char *)key.data)[key.length - 1];
    *canonical = key;
    if (last == '+') {
        memset(scratch, '0', 900);
        memcpy(scratch + 900, key.data, key.length - 1);
        *canonical = (kw_bytes){scratch, 900 + key.length - 1};
    }
    return last == '?' ? KW_WOULD_BLOCK : KW_OK;
}

static kw_status echo(void *context, kw_load *load, kw_error *error) {
    (void)error;
    instance *self = context;
    self->loads++;
    cue_pass(&self->at.after_load);
    const char *key = load->key.data;
    return key[0] == 'x' ? KW_ABSENT : load->found(load, key, strlen(key));
}

static void start_with_spelling(void) {
    A->source.key_kind = KW_KEY_CUSTOM;
    A->source.spell = spell;
    A->source.load = echo;
    A->source.load_many = NULL;
    start(A);
}

static void get_unsure(job *job) {
    kw_result result;
    job->answer.status = kw_get(A->guard, "7?", 2, NULL, &result, NULL);
    kw_result_release(&result);
}

TEST(an_unsure_spelling_goes_to_the_source_every_time) {
    start_with_spelling();
    assert_ok(kw_check(A->guard, "7?", 2, NULL, NULL), NULL);
    const kw_bytes mixed[] = {text_bytes("7?"), text_bytes("7"), text_bytes("x?")};
    for (int round = 1; round <= 2; round++) {
        assert_ok(kw_get_many(A->guard, mixed, 3, NULL, results, NULL), NULL);
        assert_string_equal(results[0].value, "7?");
        assert_int_equal(results[1].layer, KW_LAYER_FILTER);
        assert_int_equal(results[2].status, KW_ABSENT);
        assert_int_equal(results[2].layer, KW_LAYER_DATABASE);
        kw_result_release(&results[0]);
        assert_int_equal(A->loads, 2 * round);
    }
    assert_int_equal(stats_of(A).cache_calls, 0);
    const kw_call nowait = {.size = sizeof nowait, .flags = KW_NOWAIT};
    assert_int_equal(kw_get(A->guard, "7?", 2, &nowait, results, NULL), KW_WOULD_BLOCK);
    kw_explanation told = KW_EXPLANATION_INIT;
    assert_ok(kw_explain(A->guard, "7?", 2, NULL, &told, NULL), NULL);
    assert_string_equal(told.filter, "none");
    assert_string_equal(told.source, "found");
}

TEST(unsure_spellings_have_the_low_priority) {
    commit(8, 1);
    A->options.max_loads = 4;
    start_with_spelling();
    cue_arm(&A->at.after_load);
    job *first = begin_job((job){.run = get_unsure});
    cue_await(&A->at.after_load);
    job *second = begin_job((job){.run = get_unsure});
    assert_eventually(stats_of(A).loads_queued == 1);
    assert_loaded(ask(A, 8), 8);
    cue_release(&A->at.after_load);
    assert_ok(finish(first).status, NULL);
    assert_ok(finish(second).status, NULL);
}

TEST(a_batch_has_room_for_spellings_that_grow) {
    A->options.mode = KW_MODE_OFF;
    A->options.cache = NULL;
    start_with_spelling();
    for (int i = 0; i < 200; i++) {
        keys[i] = (kw_bytes){text[i], (size_t)snprintf(text[i], sizeof *text, "%d+", i)};
    }
    assert_ok(kw_get_many(A->guard, keys, 200, NULL, results, NULL), NULL);
    for (int i = 0; i < 200; i++) {
        assert_int_equal(results[i].length, 900 + keys[i].length - 1);
        assert_int_equal(strtol(results[i].value, NULL, 10), i);
        kw_result_release(&results[i]);
    }
}

static int release_and_tear_down(void **state) {
    cue_release(&at_held_row);
    return rig_teardown(state);
}

#define batch_test(name) cmocka_unit_test_setup_teardown(name, rig_setup, release_and_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        batch_test(a_waiter_does_not_get_the_error_of_a_key_before_its_own),
        batch_test(a_waiter_does_not_get_the_error_of_a_load_of_many),
        batch_test(a_key_that_a_batch_has_loaded_is_shared_at_once),
        batch_test(a_lookup_overtakes_a_batch_that_is_far_from_its_key),
        rig_test(a_large_batch_does_no_more_work_once_its_time_is_up),
        rig_test(a_large_batch_with_time_is_answered_whole),
        rig_test(a_key_that_is_written_all_the_time_holds_two_load_slots),
        rig_test(queued_lookups_share_the_next_load_though_a_write_detaches_it),
        rig_test(an_unsure_spelling_goes_to_the_source_every_time),
        rig_test(unsure_spellings_have_the_low_priority),
        rig_test(a_batch_has_room_for_spellings_that_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
