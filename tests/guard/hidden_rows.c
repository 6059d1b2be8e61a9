/* A rebuild notices rows that the filter in use would have hidden, and no others. */
#include "rig.h"

#define GRACE KW_SECONDS(6)

/* The second rebuild comes after any check that was due. */
static void assert_nothing_found(void) {
    rebuild(A);
    rebuild(A);
    assert_int_equal(stats_of(A).hidden_rows, 0);
    assert_false(logged(A, "hid"));
}

TEST(a_write_that_fired_no_trigger_is_counted_named_and_repaired) {
    use_feed(A);
    commit_range(1, 100, 1);
    start(A);
    assert_ok(kw_guard_set_mode(A->guard, KW_MODE_OFF, NULL), NULL);
    assert_absent(ask(A, 150), KW_LAYER_DATABASE);
    commit_unlogged(150, 1);
    commit_unlogged(160, 1);
    rebuild(A);
    assert_int_equal(stats_of(A).hidden_rows, 2);
    assert_true(logged(A, "1 rig: the filter hid 2 rows"));
    assert_true(logged(A, "\"150\" \"160\""));
    assert_loaded(ask(A, 150), 1); /* the remembered miss has gone too */
    rebuild(A);
    assert_int_equal(stats_of(A).hidden_rows, 2);
}

TEST(text_keys_are_checked_too) {
    use_feed(A);
    A->source.key_kind = KW_KEY_BYTES;
    start(A);
    commit_unlogged(7, 1);
    rebuild(A);
    assert_int_equal(stats_of(A).hidden_rows, 1);
}

TEST(a_write_that_the_feed_has_yet_to_deliver_is_not_hidden) {
    use_feed(A);
    start(A);
    cue_arm(&A->at.before_scan);
    assert_ok(kw_guard_rebuild(A->guard, &(kw_call){sizeof(kw_call), 0, KW_NOWAIT, NULL}, NULL),
              NULL);
    cue_await(&A->at.before_scan);
    commit_range(1, 2000, 1);
    cue_release(&A->at.before_scan);
    assert_nothing_found();
}

TEST(nothing_is_judged_while_the_feed_fails) {
    use_feed(A);
    start(A);
    A->poll_status = KW_ERR_IO;
    commit(7, 1);
    rebuild(A);
    advance(KW_MINUTES(1));
    assert_nothing_found();
    A->poll_status = KW_OK;
    assert_eventually((advance(KW_SECONDS(1)), stats_of(A).feed_changes == 1));
    advance(KW_SECONDS(2));
    assert_nothing_found();
}

TEST(a_gap_explains_a_missing_key) {
    start(A);
    commit(7, 1);
    rebuild(A);
    commit(8, 1);
    assert_ok(kw_changed_all(A->guard, NULL, NULL), NULL);
    rebuild(A);
    advance(GRACE);
    assert_nothing_found();
}

static void commit_two_and_report_one_late(instance *writer) {
    commit_unlogged(7, 1);
    commit_unlogged(8, 1);
    rebuild(A);
    advance(GRACE - 1);
    assert_nothing_found();
    assert_ok(report(writer, 7, 0), NULL);
    advance(1);
    assert_eventually(logged(A, "hid 1 row"));
    assert_true(logged(A, "\"8\""));
    assert_int_equal(stats_of(A).hidden_rows, 1);
}

TEST(a_sole_writer_has_time_to_report) {
    start(A);
    commit_two_and_report_one_late(A);
}

TEST(another_instance_has_time_to_publish) {
    use_publishing(A);
    use_publishing(B);
    start(A);
    start(B);
    commit_two_and_report_one_late(B);
}

TEST(after_an_outage_writers_have_time_to_publish_what_they_kept) {
    use_publishing(A);
    start(A);
    commit_unlogged(7, 1);
    rebuild(A);
    A->poll_status = KW_ERR_IO;
    advance(GRACE - KW_SECONDS(1));
    assert_eventually(stats_of(A).feed_error[0] != '\0');
    A->poll_status = KW_OK;
    advance(KW_SECONDS(2));
    catch_up(A);
    assert_nothing_found();
    log_change(7, KW_CHANGE_WRITE);
    advance(GRACE);
    assert_nothing_found();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_write_that_fired_no_trigger_is_counted_named_and_repaired),
        rig_test(text_keys_are_checked_too),
        rig_test(a_write_that_the_feed_has_yet_to_deliver_is_not_hidden),
        rig_test(nothing_is_judged_while_the_feed_fails),
        rig_test(a_gap_explains_a_missing_key),
        rig_test(a_sole_writer_has_time_to_report),
        rig_test(another_instance_has_time_to_publish),
        rig_test(after_an_outage_writers_have_time_to_publish_what_they_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
