/* Every allocation, cache call and source call fails in turn: an error or the right answer. */
#include "rig.h"

#include "support/failing_allocator.h"
#include "support/servers.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void assert_right_or_failed(int id, uint32_t flags) {
    const answer got = ask_with(A, id, flags, flags & KW_FRESH ? KW_MILLISECONDS(20) : 0);
    if (got.status < 0) {
        assert_true(got.error.message[0] != '\0');
    } else if (!got.stale) {
        assert_int_equal(got.status, version_of(id) != 0 ? KW_OK : KW_ABSENT);
        assert_int_equal(got.version, version_of(id));
    }
}

static void get_a_batch(void) {
    const kw_bytes keys[] = {{"1", 1}, {"3", 1}, {"4", 1}, {"04", 2}, {"9", 1}};
    kw_result results[5];
    (void)kw_get_many(A->guard, keys, 5, NULL, results, NULL);
    for (size_t i = 0; i < 5; i++) {
        if (results[i].status >= 0 && !results[i].stale) {
            assert_int_equal(results[i].value != NULL ? strtol(results[i].value, NULL, 10) : 0,
                             version_of(id_of(keys[i])));
        }
        kw_result_release(&results[i]);
    }
}

static void live(void) {
    for (int twice = 0; twice < 2; twice++) {
        assert_right_or_failed(1, 0);
        assert_right_or_failed(9, 0);
    }
    static const int writes[][2] = {{1, 2}, {2, 0}, {2, 3}, {5, 1}};
    for (size_t i = 0; i < 4; i++) {
        commit_unlogged(writes[i][0], writes[i][1]);
        assert_true(report(A, writes[i][0], i == 3 ? KW_NOWAIT : 0) >= KW_OK);
        assert_right_or_failed(writes[i][0], 0);
        assert_right_or_failed(writes[i][0], 0);
    }
    get_a_batch();
    (void)kw_guard_rebuild(A->guard, NULL, NULL);
    if (A->options.feed != NULL) {
        commit(6, 1);
        assert_right_or_failed(6, KW_FRESH);
    }
    assert_right_or_failed(5, 0);

    char *text = NULL;
    assert_true((kw_guard_metrics(&A->guard, 1, &text, NULL) == KW_OK) == (text != NULL));
    free(text);
}

static void lay_table(void) {
    table_reset();
    cache_flush();
    for (int id = 1; id <= 4; id++) {
        commit_unlogged(id, 1);
    }
}

static void open_and_live(void *context) {
    (void)context;
    kw_error error;
    if (kw_guard_open(&A->guard, &A->options, &error) != KW_OK) {
        assert_true(error.status < 0 && error.message[0] != '\0');
        return;
    }
    live();
    stop(A);
}

static void live_from_scratch(void *context) {
    lay_table();
    open_and_live(context);
}

TEST(every_allocation_of_a_sole_writer) {
    allocator_sweep(live_from_scratch, NULL);
}

static void live_from_a_saved_filter(void *context) {
    feed_reset();
    (void)unlink(A->options.snapshot_path);
    assert_int_equal(link(context, A->options.snapshot_path), 0);
    live_from_scratch(NULL);
}

TEST(every_allocation_with_a_feed_and_a_saved_filter) {
    static char original[300];
    static char path[320];
    (void)snprintf(original, sizeof original, "%s/original", test_directory());
    (void)snprintf(path, sizeof path, "%s.used", original);
    use_publishing(A);
    lay_table();
    A->options.snapshot_path = original;
    start(A);
    stop(A);
    A->options.snapshot_path = path;
    allocator_sweep(live_from_a_saved_filter, original);
}

TEST(every_cache_call_and_source_call) {
    const size_t blocks = allocator_live_blocks();
    int nth = 0;
    do {
        A->fail_call = ++nth;
        live_from_scratch(NULL);
        assert_int_equal(allocator_live_blocks(), blocks);
    } while (A->fail_call <= 0);
    assert_true(nth > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(every_allocation_of_a_sole_writer),
        rig_test(every_allocation_with_a_feed_and_a_saved_filter),
        rig_test(every_cache_call_and_source_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
