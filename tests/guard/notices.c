/* on_change: what the application hears, and that it cannot hold the guard up. */
#include "rig.h"

#include <stdio.h>

static char heard[4096];
static cue in_callback;

/* Notes a write as "7 ", a delete as "-7 " and a gap as "* ". */
static void note(void *context, kw_bytes key, kw_change change) {
    (void)context;
    static const char *const marks[] = {"", "-", "*"};
    cue_pass(&in_callback);
    pthread_mutex_lock(&rig_lock);
    const size_t used = strlen(heard);
    (void)snprintf(heard + used, sizeof heard - used, "%s%s ", marks[change],
                   (const char *)key.data);
    pthread_mutex_unlock(&rig_lock);
}

static bool has_heard(const char *all) {
    pthread_mutex_lock(&rig_lock);
    const bool same = strcmp(heard, all) == 0;
    pthread_mutex_unlock(&rig_lock);
    return same;
}

static void start_listening(void) {
    heard[0] = '\0';
    A->options.on_change = note;
    start(A);
}

static void hold_the_callback_at(int id) {
    cue_arm(&in_callback);
    write_through(A, id, 1);
    cue_await(&in_callback);
}

TEST(it_hears_of_reported_keys_fed_keys_and_gaps) {
    use_feed(A);
    start_listening();
    assert_ok(kw_changed(A->guard, "+07", 3, NULL, NULL), NULL);
    commit(8, 0);
    catch_up(A);
    assert_eventually(has_heard("7 -8 "));
    commit(9, 1);
    prune_log();
    catch_up(A);
    assert_eventually(has_heard("7 -8 * "));
    assert_ok(kw_changed_all(A->guard, NULL, NULL), NULL);
    assert_eventually(has_heard("7 -8 * * "));
}

TEST(a_start_tells_of_recent_history_or_that_it_is_lost) {
    use_feed(A);
    commit(1, 1);
    advance(KW_MINUTES(10));
    commit(2, 1);
    start_listening();
    stop(A);
    assert_string_equal(heard, "2 ");
    prune_log();
    start_listening();
    stop(A);
    assert_string_equal(heard, "* ");
}

TEST(a_stuck_callback_holds_up_neither_writers_nor_the_feed) {
    use_feed(A);
    start_listening();
    hold_the_callback_at(1);
    commit(2, 1);
    commit(1, 2);
    commit(2, 0);
    commit(3, 1);
    advance(KW_SECONDS(5));
    catch_up(A);
    const bool trusted = stats_of(A).filter_trusted;
    const answer got = ask(A, 3);
    cue_release(&in_callback);
    assert_true(trusted);
    assert_loaded(got, 1);
    stop(A);
    assert_string_equal(heard, "1 1 -2 3 ");
}

TEST(more_keys_than_can_wait_become_one_gap_for_the_callback_alone) {
    A->options.max_dirty_bytes = 65536;
    A->options.cache = NULL;
    start_listening();
    hold_the_callback_at(1);
    for (int id = 2; id < 3000; id++) {
        write_through(A, id, 1);
    }
    cue_release(&in_callback);
    assert_eventually(has_heard("1 * "));
    write_through(A, 5, 2);
    assert_eventually(has_heard("1 * 5 "));
    assert_int_equal(stats_of(A).gaps, 0);
}

static kw_status never_sure(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    (void)context;
    *canonical = key;
    scratch[0] = '\0';
    return KW_WOULD_BLOCK;
}

TEST(an_unsure_key_is_passed_on_as_it_was_spelled) {
    use_feed(A);
    A->source.key_kind = KW_KEY_CUSTOM;
    A->source.spell = never_sure;
    start_listening();
    assert_ok(kw_changed(A->guard, "Seven", 5, NULL, NULL), NULL);
    commit(8, 1);
    catch_up(A);
    assert_eventually(has_heard("Seven 08 "));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(it_hears_of_reported_keys_fed_keys_and_gaps),
        rig_test(a_start_tells_of_recent_history_or_that_it_is_lost),
        rig_test(a_stuck_callback_holds_up_neither_writers_nor_the_feed),
        rig_test(more_keys_than_can_wait_become_one_gap_for_the_callback_alone),
        rig_test(an_unsure_key_is_passed_on_as_it_was_spelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
