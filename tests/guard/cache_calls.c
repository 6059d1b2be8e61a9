/* What the guard asks of a cache at a distance: time, leases, round trips, and who is to blame. */
#include "rig.h"

#include <keyweir/memory.h>
#include <stdio.h>

static kw_cache plain;
static cue after_offer;

static kw_status get_or_add(void *context, kw_cache_request *request, kw_error *error) {
    const kw_status status = plain.get(context, request, error);
    if (status == KW_ABSENT && request->may_add) {
        request->added = plain.add(context, request, error) == KW_OK;
        A->cache_calls[ADD]--; /* it took no round trip */
        cue_pass(&after_offer);
    }
    return status;
}

static void start_with_adding_gets(void) {
    plain = A->cache;
    A->cache.get = get_or_add;
    A->options.lease_wait = PATIENCE;
    start(A);
}

TEST(a_cold_fill_takes_two_round_trips) {
    commit(7, 1);
    start_with_adding_gets();
    assert_loaded(ask(A, 7), 1);
    assert_int_equal(A->cache_calls[GET] + A->cache_calls[ADD] + A->cache_calls[SWAP], 2);
    assert_hit(ask(A, 7), 1);
}

TEST(steady_hits_offer_no_lease_until_the_next_miss) {
    commit_range(7, 9, 1);
    start_with_adding_gets();
    for (int i = 0; i < 100; i++) {
        assert_int_equal(ask(A, 7).version, 1);
    }
    assert_loaded(ask(A, 8), 1);
    assert_int_equal(A->cache_calls[ADD], 1);
    assert_loaded(ask(A, 9), 1);
    assert_int_equal(A->cache_calls[ADD], 1);
}

static job *begin_holding_an_offered_lease(void) {
    cue_arm(&after_offer);
    job *holder = begin_ask(A, 7);
    cue_await(&after_offer);
    return holder;
}

TEST(a_leader_uses_the_lease_that_came_with_another_lookups_get) {
    commit(7, 1);
    start_with_adding_gets();
    job *holder = begin_holding_an_offered_lease();
    cue_arm(&A->at.after_load);
    job *leader = begin_ask(A, 7);
    cue_await(&A->at.after_load);
    cue_release(&after_offer);
    await_blocked(holder);
    cue_release(&A->at.after_load);
    assert_loaded(finish(leader), 1);
    assert_loaded(finish(holder), 1);
    assert_hit(ask(A, 7), 1);
    assert_int_equal(A->loads, 1);
}

TEST(a_write_destroys_a_lease_that_came_with_a_get) {
    commit(7, 1);
    start_with_adding_gets();
    cue_arm(&A->at.after_load);
    job *slow = begin_ask(A, 7);
    cue_await(&A->at.after_load);
    write_through(A, 7, 2);
    cue_release(&A->at.after_load);
    assert_loaded(finish(slow), 1);
    assert_int_equal(stats_of(A).lost_swaps, 1);
    assert_loaded(ask(A, 7), 2);
}

TEST(a_lease_that_no_load_uses_is_removed) {
    start_with_adding_gets();
    write_through(A, 7, 0);
    cue_arm(&A->at.before_cache[GET]);
    job *late = begin_ask(A, 7);
    cue_await(&A->at.before_cache[GET]);
    assert_absent(ask(A, 7), KW_LAYER_DATABASE);
    cue_release(&A->at.before_cache[GET]);
    assert_absent(finish(late), KW_LAYER_REMEMBERED);
    assert_eventually(cache_peek(7, NULL) == -1);
}

static kw_duration lease_of_a_call_with(kw_duration timeout) {
    cache_flush();
    cue_arm(&A->at.after_cache[ADD]);
    job *lookup = begin_ask_with(A, 7, 0, timeout);
    cue_await(&A->at.after_cache[ADD]);
    const kw_duration ttl = cache_ttl(7);
    cue_release(&A->at.after_cache[ADD]);
    (void)finish(lookup);
    return ttl;
}

TEST(a_lease_lasts_as_long_as_its_call_may) {
    commit(7, 1);
    start(A);
    assert_int_equal(lease_of_a_call_with(KW_SECONDS(2)), KW_SECONDS(3));
    assert_in_range(lease_of_a_call_with(KW_SECONDS(40)), KW_SECONDS(30), KW_SECONDS(41));
    assert_int_equal(lease_of_a_call_with(KW_FOREVER), KW_SECONDS(61));
}

TEST(a_dirty_key_bypasses_a_cache_in_the_process_too) {
    commit(7, 1);
    A->cache.in_process = true;
    start(A);
    assert_loaded(ask(A, 7), 1);
    assert_hit(ask(A, 7), 1);
    assert_int_equal(stats_of(A).cache_hits, 1);
    A->cache_status[REMOVE] = KW_ERR_MEMORY;
    write_through(A, 7, 2);
    assert_loaded(ask(A, 7), 2);
}

static atomic_bool crowded;

static kw_status get_in_a_crowd(void *context, kw_cache_request *request, kw_error *error) {
    request->unsent = crowded;
    return crowded ? kw_fail(error, KW_ERR_TIMEOUT, "too many callers")
                   : plain.get(context, request, error);
}

TEST(requests_that_were_never_sent_leave_the_breaker_closed) {
    commit(7, 1);
    plain = A->cache;
    A->cache.get = get_in_a_crowd;
    start(A);
    assert_loaded(ask(A, 7), 1);
    crowded = true;
    for (int i = 0; i < 20; i++) {
        assert_loaded(ask(A, 7), 1);
    }
    assert_false(stats_of(A).breaker_open);
    crowded = false;
    assert_hit(ask(A, 7), 1);
}

TEST(a_probe_that_was_never_sent_waits_its_turn_like_any_other) {
    commit(7, 1);
    plain = A->cache;
    A->cache.get = get_in_a_crowd;
    start(A);
    fail_cache(A, KW_ERR_IO);
    for (int i = 0; i < 5; i++) {
        assert_loaded(ask(A, 7), 1);
    }
    fail_cache(A, KW_OK);
    crowded = true;
    advance(KW_SECONDS(1));
    assert_eventually(stats_of(A).cache_errors >= 6);
    crowded = false;
    assert_true(stats_of(A).breaker_open);
    assert_int_equal(stats_of(A).cache_errors, 6);
    advance(KW_SECONDS(1));
    assert_eventually(!stats_of(A).breaker_open);
}

#define LARGE 500000
#define LARGE_VALUES 100

static kw_cache *memory;

/* A link that carries 2 MB in each cache_timeout, by arithmetic and not by waiting. */
static kw_status carry(kw_cache_fn *operation, kw_cache_request *const *requests, size_t count,
                       size_t bytes, kw_error *error) {
    const kw_duration needed = (kw_duration)bytes * (A->options.cache_timeout / 2000000);
    if (kw_now() + needed > requests[0]->deadline) {
        return kw_fail(error, KW_ERR_TIMEOUT, "%zu bytes take longer", bytes);
    }
    for (size_t i = 0; i < count; i++) {
        requests[i]->status = operation(memory->context, requests[i], error);
    }
    return KW_OK;
}

static kw_status slow_swaps(void *context, kw_cache_request *const *requests, size_t count,
                            kw_error *error) {
    (void)context;
    A->cache_calls[SWAP] += (int)count;
    return carry(memory->swap, requests, count, count * LARGE, error);
}

static kw_status slow_gets(void *context, kw_cache_request *const *requests, size_t count,
                           kw_error *error) {
    (void)context;
    return carry(memory->get, requests, count, A->cache_calls[SWAP] > 0 ? count * LARGE : 0, error);
}

static kw_status load_large(void *context, kw_load *load, kw_error *error) {
    static const char value[LARGE];
    (void)context;
    (void)error;
    return load->found(load, value, sizeof value);
}

TEST(a_batch_of_large_values_is_cached) {
    commit_range(1, LARGE_VALUES, 1);
    assert_ok(kw_memory_cache_open(&memory, NULL, NULL), NULL);
    A->cache = *memory;
    A->cache.in_process = false;
    A->cache.get_many = slow_gets;
    A->cache.swap_many = slow_swaps;
    A->source.load = load_large;
    A->source.load_many = NULL;
    A->options.cache_timeout = KW_SECONDS(10);
    A->options.timeout = KW_MINUTES(60);
    start(A);
    char text[LARGE_VALUES][8];
    kw_bytes keys[LARGE_VALUES];
    kw_result results[LARGE_VALUES];
    for (int i = 0; i < LARGE_VALUES; i++) {
        keys[i] = (kw_bytes){text[i], (size_t)snprintf(text[i], sizeof *text, "%d", i + 1)};
    }
    for (int round = 0; round < 2; round++) {
        assert_ok(kw_get_many(A->guard, keys, LARGE_VALUES, NULL, results, NULL), NULL);
        for (int i = 0; i < LARGE_VALUES; i++) {
            assert_int_equal(results[i].layer, round == 0 ? KW_LAYER_DATABASE : KW_LAYER_CACHE);
            assert_int_equal(results[i].length, LARGE);
            kw_result_release(&results[i]);
        }
    }
    stop(A);
    kw_cache_close(memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_cold_fill_takes_two_round_trips),
        rig_test(steady_hits_offer_no_lease_until_the_next_miss),
        rig_test(a_leader_uses_the_lease_that_came_with_another_lookups_get),
        rig_test(a_write_destroys_a_lease_that_came_with_a_get),
        rig_test(a_lease_that_no_load_uses_is_removed),
        rig_test(a_lease_lasts_as_long_as_its_call_may),
        rig_test(a_dirty_key_bypasses_a_cache_in_the_process_too),
        rig_test(requests_that_were_never_sent_leave_the_breaker_closed),
        rig_test(a_probe_that_was_never_sent_waits_its_turn_like_any_other),
        rig_test(a_batch_of_large_values_is_cached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
