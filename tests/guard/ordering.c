/* Rules about the order of steps that no callback lies between. */
#include "rig.h"

#include "readthrough/flights.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

static cue after_filter_add, after_filter_read, before_detach;
static atomic_bool membarrier_refused;
static atomic_int filters_closed;

kw_status __real_kw_filter_add(kw_filter *, const void *, size_t, bool *, kw_error *);
bool __real_kw_filter_may_contain(const kw_filter *, const void *, size_t);
void __real_kw_flights_detach(kw_flights *, kw_key);
void __real_kw_filter_close(kw_filter *);
long __real_syscall(long, ...);

kw_status __wrap_kw_filter_add(kw_filter *filter, const void *key, size_t length, bool *was_new,
                               kw_error *error) {
    const kw_status status = __real_kw_filter_add(filter, key, length, was_new, error);
    cue_pass(&after_filter_add);
    return status;
}

bool __wrap_kw_filter_may_contain(const kw_filter *filter, const void *key, size_t length) {
    const bool passes = __real_kw_filter_may_contain(filter, key, length);
    cue_pass(&after_filter_read);
    return passes;
}

void __wrap_kw_flights_detach(kw_flights *flights, kw_key key) {
    cue_pass(&before_detach);
    __real_kw_flights_detach(flights, key);
}

void __wrap_kw_filter_close(kw_filter *filter) {
    filters_closed += filter != NULL;
    __real_kw_filter_close(filter);
}

long __wrap_syscall(long number, ...) {
    if (number != SYS_membarrier || membarrier_refused) {
        errno = EPERM;
        return -1;
    }
    va_list arguments;
    va_start(arguments, number);
    const int command = va_arg(arguments, int);
    va_end(arguments);
    return __real_syscall(number, command, 0, 0);
}

static void run_rebuild(job *job) {
    const kw_call call = {.size = sizeof call, .timeout = job->timeout};
    job->answer.status = kw_guard_rebuild(A->guard, &call, NULL);
}

/* A rebuild of an empty table that is free to end takes far less. */
static kw_status rebuild_if_it_can(void) {
    return finish(begin_job((job){.timeout = KW_MILLISECONDS(100), .run = run_rebuild})).status;
}

TEST(a_swap_waits_for_a_change_that_is_between_the_filters) {
    start(A);
    cue_arm(&A->at.after_scan);
    job *first = begin_job((job){.timeout = KW_MILLISECONDS(200), .run = run_rebuild});
    cue_await(&A->at.after_scan);
    commit(7, 1);
    cue_arm(&after_filter_add);
    job *writer = begin_report(A, 7, 0);
    cue_await(&after_filter_add);
    cue_release(&A->at.after_scan);
    (void)finish(first);
    cue_release(&after_filter_add);
    assert_ok(finish(writer).status, NULL);
    assert_eventually(stats_of(A).rebuilds == 2);
    assert_loaded(ask(A, 7), 1);
}

TEST(a_flight_cannot_land_in_the_middle_of_a_change) {
    start(A);
    write_through(A, 7, 0);
    cue_arm(&A->at.after_load);
    job *lookup = begin_ask(A, 7);
    cue_await(&A->at.after_load);
    commit(7, 1);
    cue_arm(&before_detach);
    job *writer = begin_report(A, 7, 0);
    cue_await(&before_detach);
    cue_release(&A->at.after_load);
    await_blocked(lookup);
    cue_release(&before_detach);
    assert_absent(finish(lookup), KW_LAYER_DATABASE);
    assert_ok(finish(writer).status, NULL);
    assert_loaded(ask(A, 7), 1);
}

TEST(trust_is_read_before_the_filter) {
    use_feed(A);
    start(A);
    commit(7, 1);
    cue_arm(&A->at.before_poll);
    advance(KW_SECONDS(2));
    cue_await(&A->at.before_poll);
    cue_arm(&after_filter_read);
    job *lookup = begin_ask(A, 7);
    cue_await(&after_filter_read);
    cue_release(&A->at.before_poll);
    catch_up(A);
    cue_release(&after_filter_read);
    assert_loaded(finish(lookup), 1);
}

TEST(a_filter_is_not_freed_under_a_reader) {
    start(A);
    cue_arm(&after_filter_read);
    job *lookup = begin_ask(A, 7);
    cue_await(&after_filter_read);
    const kw_status while_reading = rebuild_if_it_can();
    const answer other = ask(A, 8);
    cue_release(&after_filter_read);
    assert_int_equal(while_reading, KW_ERR_TIMEOUT);
    assert_absent(other, KW_LAYER_FILTER);
    assert_absent(finish(lookup), KW_LAYER_FILTER);
    assert_eventually(stats_of(A).rebuilds == 2);
}

TEST(a_sandbox_that_comes_after_open_does_not_cost_a_filter_for_each_rebuild) {
    filters_closed = 0;
    start(A);
    membarrier_refused = true;
    for (int i = 0; i < 5; i++) {
        rebuild(A);
    }
    const int closed_while_open = filters_closed;
    stop(A);
    membarrier_refused = false;
    assert_in_range(closed_while_open, 4, 5);
    assert_int_equal(filters_closed, 6);
}

TEST(readers_that_fence_for_themselves_are_waited_for) {
    membarrier_refused = true;
    a_filter_is_not_freed_under_a_reader(NULL);
    membarrier_refused = false;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_swap_waits_for_a_change_that_is_between_the_filters),
        rig_test(a_flight_cannot_land_in_the_middle_of_a_change),
        rig_test(trust_is_read_before_the_filter),
        rig_test(a_filter_is_not_freed_under_a_reader),
        rig_test(a_sandbox_that_comes_after_open_does_not_cost_a_filter_for_each_rebuild),
        rig_test(readers_that_fence_for_themselves_are_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
