/* kw_get_many, kw_changed_many and KW_NOWAIT. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

#define BATCH 300

typedef struct batch {
    char text[BATCH][8];
    kw_bytes keys[BATCH];
    kw_result results[BATCH];
    kw_error error;
} batch;

static batch batches[2];

static batch *numbered(batch *self, int first, int step) {
    for (int i = 0; i < BATCH; i++) {
        (void)snprintf(self->text[i], sizeof self->text[i], "0%d", (first + i * step) % 10000);
        self->keys[i] = text_bytes(self->text[i]);
    }
    return self;
}

/* Returns how many of the results are right by the table, and releases them. */
static int get_and_check(batch *self, size_t count, kw_status *status) {
    *status = kw_get_many(A->guard, self->keys, count, NULL, self->results, &self->error);
    int right = 0;
    for (size_t i = 0; i < count; i++) {
        kw_result *result = &self->results[i];
        const int version = version_of(id_of(self->keys[i]));
        right += version == 0
                     ? result->status == KW_ABSENT
                     : result->status == KW_OK && strtol(result->value, NULL, 10) == version;
        kw_result_release(result);
    }
    return right;
}

static void start_with_rows(int last) {
    for (int id = 1; id <= last; id++) {
        commit(id, id + 1000);
    }
    start(A);
}

TEST(a_batch_takes_one_load_and_one_call_for_each_cache_step) {
    start_with_rows(200);
    assert_loaded(ask(A, 1), 1001);
    write_through(A, 2, 0);
    batch *all = numbered(batches, 1, 1);
    kw_status status;
    assert_int_equal(get_and_check(all, BATCH, &status), BATCH);
    assert_int_equal(status, KW_OK);
    assert_int_equal(all->results[0].layer, KW_LAYER_CACHE);
    assert_int_equal(all->results[1].layer, KW_LAYER_DATABASE);
    assert_int_equal(all->results[200].layer, KW_LAYER_FILTER);
    assert_int_equal(A->load_calls, 2);
    assert_int_equal(A->cache_batches, 3); /* get, add, swap */

    assert_int_equal(get_and_check(all, BATCH, &status), BATCH);
    assert_int_equal(all->results[1].layer, KW_LAYER_REMEMBERED);
    assert_int_equal(A->load_calls, 2);
    assert_int_equal(A->cache_batches, 4);
    assert_int_equal(stats_of(A).lookups, 2 * BATCH + 1);
}

TEST(adapters_need_no_batch_forms) {
    A->source.load_many = NULL;
    A->cache.get_many = A->cache.add_many = A->cache.swap_many = A->cache.remove_many = NULL;
    start_with_rows(200);
    kw_status status;
    for (int round = 0; round < 2; round++) {
        assert_int_equal(get_and_check(numbered(batches, 1, 1), BATCH, &status), BATCH);
        assert_int_equal(A->load_calls, 200);
    }
}

TEST(a_key_that_repeats_is_loaded_once) {
    start_with_rows(10);
    kw_status status;
    assert_int_equal(get_and_check(numbered(batches, 7, 0), BATCH, &status), BATCH);
    assert_int_equal(A->loads, 1);
}

TEST(each_key_has_its_own_status) {
    static char long_key[KW_MAX_KEY_BYTES + 1];
    start_with_rows(10);
    assert_loaded(ask(A, 1), 1001);
    A->load_status = KW_ERR_IO;
    batch *mixed = numbered(batches, 1, 5); /* cached, to be loaded, junk */
    mixed->keys[3] = text_bytes("junk");
    kw_status status;
    assert_int_equal(get_and_check(mixed, 4, &status), 3);
    assert_int_equal(status, KW_ERR_IO);
    assert_int_equal(mixed->results[1].status, KW_ERR_IO);
    assert_contains(mixed->error.message, "on fire");

    A->load_status = KW_OK;
    mixed->keys[2] = (kw_bytes){long_key, sizeof long_key};
    assert_int_equal(get_and_check(mixed, 4, &status), 3);
    assert_int_equal(status, KW_ERR_INVALID);
    assert_int_equal(mixed->results[2].status, KW_ERR_INVALID);
}

TEST(a_batch_past_the_limit_is_refused) {
    static kw_bytes keys[KW_MAX_BATCH + 1];
    static kw_result results[KW_MAX_BATCH + 1];
    start(A);
    kw_error error;
    assert_ok(kw_get_many(A->guard, keys, KW_MAX_BATCH, NULL, results, &error), &error);
    assert_int_equal(kw_get_many(A->guard, keys, KW_MAX_BATCH + 1, NULL, results, &error),
                     KW_ERR_INVALID);
    assert_int_equal(results[KW_MAX_BATCH].status, KW_ERR_INVALID);
    assert_contains(error.message, "65536");
}

static void get_again_and_again(job *job) {
    batch *self = job->id == 0 ? numbered(&batches[0], 1, 1) : numbered(&batches[1], BATCH, -1);
    for (int round = 0; round < 50; round++) {
        job->answer.version += get_and_check(self, BATCH, &job->answer.status);
    }
}

TEST(batches_in_opposite_orders_do_not_deadlock) {
    A->options.cache = NULL;
    A->options.max_loads = 1;
    start_with_rows(BATCH);
    job *up = begin_job((job){.id = 0, .run = get_again_and_again});
    job *down = begin_job((job){.id = 1, .run = get_again_and_again});
    assert_int_equal(finish(up).version, 50 * BATCH);
    assert_int_equal(finish(down).version, 50 * BATCH);
}

static void get_two(job *job) {
    job->answer.version = get_and_check(numbered(batches, 1, 1), 2, &job->answer.status);
}

TEST(a_batch_lands_its_own_flights_before_it_waits_for_others) {
    start_with_rows(2);
    cue_arm(&A->at.after_load);
    job *single = begin_ask(A, 1);
    cue_await(&A->at.after_load);
    job *both = begin_job((job){.run = get_two});
    await_blocked(both);
    assert_int_equal(ask_with(A, 2, 0, KW_SECONDS(5)).version, 1002);
    cue_release(&A->at.after_load);
    assert_loaded(finish(single), 1001);
    assert_int_equal(finish(both).version, 2);
    assert_int_equal(A->loads, 2);
}

TEST(many_changes_are_removed_in_batches) {
    start_with_rows(200);
    batch *all = numbered(batches, 1, 1);
    kw_status status;
    assert_int_equal(get_and_check(all, BATCH, &status), BATCH);
    commit_range(1, BATCH, 5);
    A->cache_batches = 0;
    assert_ok(kw_changed_many(A->guard, all->keys, BATCH, NULL, &all->error), &all->error);
    assert_int_equal(stats_of(A).dirty_keys, 0);
    assert_in_range(A->cache_batches, 1, 12);
    assert_int_equal(get_and_check(all, BATCH, &status), BATCH);
}

TEST(nowait_answers_only_what_needs_no_io) {
    start_with_rows(10);
    write_through(A, 8, 0);
    assert_loaded(ask(A, 7), 1007);
    assert_absent(ask(A, 8), KW_LAYER_DATABASE);
    const uint64_t calls = stats_of(A).cache_calls;
    assert_refused(ask_with(A, 7, KW_NOWAIT, 0), KW_WOULD_BLOCK);
    assert_absent(ask_with(A, 8, KW_NOWAIT, 0), KW_LAYER_REMEMBERED);
    assert_absent(ask_with(A, 11, KW_NOWAIT, 0), KW_LAYER_FILTER);
    assert_int_equal(stats_of(A).cache_calls, calls);
}

TEST(nowait_uses_a_cache_in_the_process) {
    A->cache.in_process = true;
    start_with_rows(10);
    assert_refused(ask_with(A, 7, KW_NOWAIT, 0), KW_WOULD_BLOCK);
    assert_loaded(ask(A, 7), 1007);
    assert_hit(ask_with(A, 7, KW_NOWAIT, 0), 1007);
    advance(cache_ttl(7) - 1);
    assert_hit(ask_with(A, 7, KW_NOWAIT, 0), 1007);
    assert_ok(report(A, 7, KW_NOWAIT), NULL);
    assert_int_equal(cache_peek(7, NULL), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_batch_takes_one_load_and_one_call_for_each_cache_step),
        rig_test(adapters_need_no_batch_forms),
        rig_test(a_key_that_repeats_is_loaded_once),
        rig_test(each_key_has_its_own_status),
        rig_test(a_batch_past_the_limit_is_refused),
        rig_test(batches_in_opposite_orders_do_not_deadlock),
        rig_test(a_batch_lands_its_own_flights_before_it_waits_for_others),
        rig_test(many_changes_are_removed_in_batches),
        rig_test(nowait_answers_only_what_needs_no_io),
        rig_test(nowait_uses_a_cache_in_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
