/* The guard checking itself: audit_every, kw_explain's comparison, and kw_checked. */
#include "rig.h"

#include <keyweir/memory.h>
#include <stdio.h>

#define STEP KW_MILLISECONDS(100)

static void start_auditing(void) {
    commit_range(1, 10, 1);
    prune_log();
    advance(KW_MINUTES(10));
    A->options.audit_every = STEP;
    A->options.value_ttl = KW_MINUTES(600);
    use_publishing(A);
    start(A);
}

/* Lets time pass with trust unbroken, while a key is asked for. */
static kw_stats tick(int id) {
    (void)ask(A, id);
    advance(STEP);
    catch_up(A);
    return stats_of(A);
}

TEST(a_value_changed_behind_the_guards_back_is_found_and_repaired) {
    start_auditing();
    assert_loaded(ask(A, 7), 1);
    commit_unlogged(7, 2);
    assert_eventually(tick(7).stale_values == 1);
    assert_int_equal(ask(A, 7).version, 2);
    assert_eventually(logged(A, "an old value cached for \"7\""));
}

TEST(so_is_one_that_only_the_local_tier_holds) {
    kw_cache *memory;
    assert_ok(kw_memory_cache_open(&memory, NULL, NULL), NULL);
    A->options.local_cache = memory;
    A->options.cache = NULL;
    start_auditing();
    assert_loaded(ask(A, 7), 1);
    commit_unlogged(7, 0);
    assert_eventually(tick(7).stale_values == 1);
    assert_int_equal(ask(A, 7).status, KW_ABSENT);
    stop(A);
    kw_cache_close(memory);
}

TEST(a_row_that_the_filter_hides_is_found_and_repaired) {
    start_auditing();
    commit_unlogged(50, 1);
    assert_absent(ask(A, 50), KW_LAYER_FILTER);
    assert_eventually(tick(50).hidden_rows == 1);
    assert_int_equal(ask(A, 50).version, 1);
    assert_eventually(logged(A, "\"50\""));
}

TEST(a_rejected_number_is_audited_too) {
    start_auditing();
    commit_unlogged(50, 1);
    assert_int_equal(kw_check_int64(A->guard, 50, NULL, NULL), KW_ABSENT);
    assert_eventually((advance(STEP), catch_up(A), stats_of(A).hidden_rows == 1));
}

TEST(a_null_marker_that_hides_a_row_is_found_and_repaired) {
    A->options.null_marker_ttl = KW_MINUTES(600);
    A->options.miss_ttl = STEP;
    A->options.mode = KW_MODE_OFF;
    start_auditing();
    assert_absent(ask(A, 50), KW_LAYER_DATABASE);
    commit_unlogged(50, 1);
    assert_eventually(tick(50).hidden_rows == 1);
    assert_int_equal(ask(A, 50).version, 1);
}

static void assert_no_findings_in_further_audits(int id) {
    const uint64_t audits = stats_of(A).audits;
    assert_eventually(tick(id).audits >= audits + 3);
    assert_int_equal(stats_of(A).stale_values + stats_of(A).hidden_rows, 0);
}

TEST(a_write_that_is_reported_a_little_later_is_no_finding) {
    start_auditing();
    assert_loaded(ask(A, 7), 1);
    commit_unlogged(7, 2);
    assert_eventually(tick(7).audits == 1);
    assert_ok(report(A, 7, 0), NULL);
    assert_no_findings_in_further_audits(7);
}

TEST(nor_is_one_that_a_feed_that_is_down_has_yet_to_deliver) {
    start_auditing();
    assert_loaded(ask(A, 7), 1);
    A->poll_status = KW_ERR_IO;
    commit(7, 2);
    assert_eventually((ask(A, 7), advance(KW_SECONDS(10)), stats_of(A).audits >= 3));
    A->poll_status = KW_OK;
    advance(KW_SECONDS(1));
    assert_no_findings_in_further_audits(7);
}

static kw_status load_a_counter(void *context, kw_load *load, kw_error *error) {
    (void)error;
    char value[16];
    instance *self = context;
    return load->found(load, value, (size_t)snprintf(value, sizeof value, "%d", ++self->loads));
}

TEST(nor_is_a_value_that_differs_at_every_load) {
    A->source.load = load_a_counter;
    start_auditing();
    assert_no_findings_in_further_audits(7);
}

TEST(there_are_no_audits_unless_asked_for_or_without_a_load) {
    commit(7, 1);
    start(A);
    assert_loaded(ask(A, 7), 1);
    assert_hit(ask(A, 7), 1);
    advance(KW_MINUTES(1));
    stop(A);
    assert_int_equal(A->loads, 1);
    A->options.audit_every = STEP;
    A->source.load = NULL;
    kw_error error;
    assert_int_equal(kw_guard_open(&A->guard, &A->options, &error), KW_ERR_INVALID);
    assert_contains(error.message, "audit_every");
}

static bool differs(const char *key) {
    kw_explanation told = KW_EXPLANATION_INIT;
    assert_ok(kw_explain(A->guard, key, strlen(key), NULL, &told, NULL), NULL);
    return told.cache_differs;
}

TEST(explain_says_when_the_cache_differs_from_the_source) {
    commit(7, 1);
    start(A);
    assert_false(differs("7"));
    assert_loaded(ask(A, 7), 1);
    assert_false(differs("7"));
    commit_unlogged(7, 2);
    assert_true(differs("7"));
    commit_unlogged(7, 0);
    assert_true(differs("7"));
    A->load_status = KW_ERR_IO;
    assert_false(differs("7"));
}

TEST(shadow_mode_validates_a_service_that_only_checks) {
    commit_range(7, 8, 1);
    A->options.mode = KW_MODE_SHADOW;
    A->source.load = NULL;
    start(A);
    write_through(A, 8, 0);
    commit_unlogged(50, 1);
    static const char *const keys[] = {"7", "8", "9", "050"};
    for (size_t i = 0; i < 4; i++) {
        const kw_bytes key = text_bytes(keys[i]);
        assert_ok(kw_check(A->guard, key.data, key.length, NULL, NULL), NULL);
        assert_ok(kw_checked(A->guard, key.data, key.length, version_of(id_of(key)) != 0, NULL),
                  NULL);
    }
    assert_int_equal(stats_of(A).shadow_rejections, 2);
    assert_int_equal(stats_of(A).shadow_wrong, 1);
    assert_int_equal(stats_of(A).false_positives, 1);
    assert_true(logged(A, "would have hidden the row \"50\""));
    assert_ok(kw_checked(A->guard, "7x", 2, true, NULL), NULL);
    assert_int_equal(stats_of(A).impossible_keys, 1);
    assert_int_equal(kw_checked(NULL, "7", 1, true, NULL), KW_ERR_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(a_value_changed_behind_the_guards_back_is_found_and_repaired),
        rig_test(so_is_one_that_only_the_local_tier_holds),
        rig_test(a_row_that_the_filter_hides_is_found_and_repaired),
        rig_test(a_rejected_number_is_audited_too),
        rig_test(a_null_marker_that_hides_a_row_is_found_and_repaired),
        rig_test(a_write_that_is_reported_a_little_later_is_no_finding),
        rig_test(nor_is_one_that_a_feed_that_is_down_has_yet_to_deliver),
        rig_test(nor_is_a_value_that_differs_at_every_load),
        rig_test(there_are_no_audits_unless_asked_for_or_without_a_load),
        rig_test(explain_says_when_the_cache_differs_from_the_source),
        rig_test(shadow_mode_validates_a_service_that_only_checks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
