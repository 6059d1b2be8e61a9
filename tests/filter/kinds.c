/* The verbs on every kind, and what is particular to each. */
#include "fixtures.h"

#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void test_never_denies_a_key_of_the_exact_set(void **state) {
    (void)state;
    enum { KEYS = 2000 };
    for_each_kind(kind) {
        kw_filter *filter = open_kind(kind, kind == KW_FILTER_SCALABLE ? 1 : 3 * KEYS, 0.05);
        uint8_t copies[KEYS] = {0};
        unsigned seed = kind;
        for (int step = 1; step <= 40000; step++) {
            const uint64_t key = rand_r(&seed) % KEYS;
            const bool held = has_key(filter, key);
            assert_true(held || copies[key] == 0);
            if (step % 15000 == 0) {
                kw_filter_clear(filter);
                memset(copies, 0, sizeof copies);
                assert_int_equal(count_held(filter, 0, KEYS), 0);
            } else if (rand_r(&seed) % 2 == 0 && copies[key] < 2) {
                assert_int_equal(add_key(filter, key), !held);
                copies[key]++;
            } else if (can_remove(kind) && copies[key] > 0) {
                assert_int_equal(remove_key(filter, key), KW_OK);
                copies[key]--;
            }
        }
        kw_filter_close(filter);
    }
}

static void test_batches_answer_as_single_calls_do(void **state) {
    (void)state;
    enum { KEYS = 700 };
    static char text[KEYS];
    kw_bytes keys[KEYS] = {{NULL, 0}};
    for (size_t i = 1; i < KEYS; i++) {
        keys[i] = (kw_bytes){text, i % 100 == 0 ? 1 : i};
    }
    for_each_kind(kind) {
        for (size_t count = 0; count <= KEYS / 2; count += count < 3 ? 1 : 62) {
            kw_filter *batched = open_kind(kind, KEYS / 2, 0.0005);
            kw_filter *single = open_kind(kind, KEYS / 2, 0.0005);
            bool answers[KEYS];
            assert_int_equal(kw_filter_add_many(batched, keys, count, answers, NULL), KW_OK);
            for (size_t i = 0; i < count; i++) {
                bool was_new;
                assert_int_equal(
                    kw_filter_add(single, keys[i].data, keys[i].length, &was_new, NULL), KW_OK);
                assert_int_equal(answers[i], was_new);
            }
            kw_filter_may_contain_many(batched, keys, 2 * count, answers);
            for (size_t i = 0; i < 2 * count; i++) {
                assert_int_equal(answers[i],
                                 kw_filter_may_contain(single, keys[i].data, keys[i].length));
            }
            kw_filter_close(batched);
            kw_filter_close(single);
        }
    }
}

static void assert_refused(kw_filter_options options, const char *cause) {
    kw_filter *filter = (kw_filter *)&options;
    kw_error error;
    assert_int_equal(kw_filter_open(&filter, &options, &error), KW_ERR_INVALID);
    assert_null(filter);
    assert_contains(error.message, cause);
    kw_filter_info info = KW_FILTER_INFO_INIT;
    assert_int_equal(kw_filter_plan(&options, &info, NULL), KW_ERR_INVALID);
}

static void test_bad_rates_and_sizes_are_errors(void **state) {
    (void)state;
    const double rates[] = {0, 1, -0.1, 1.5, NAN, INFINITY, 1e-300};
    for_each_kind(kind) {
        for (size_t i = 0; i < sizeof rates / sizeof rates[0]; i++) {
            assert_refused(options_for(kind, 100, rates[i]), "error_rate");
        }
        assert_refused(options_for(kind, UINT64_MAX, 0.01), "capacity");
        assert_refused(options_for(kind, UINT64_C(1) << 38, 0.01), "128 GiB");
    }
    assert_refused(options_for(KW_FILTER_BLOCKED, 0, 0.01), "capacity");
    assert_refused(options_for(KW_FILTER_BLOCKED, 1000000, 1e-15), "too large for a blocked");
    assert_refused(options_for(99, 100, 0.01), "kind");
    assert_null(kw_filter_kind_name(99));
    assert_refused((kw_filter_options){0}, "_INIT");
}

static kw_filter_options exact_shape(kw_filter_kind kind, uint64_t bits, uint32_t hashes) {
    kw_filter_options options = options_for(kind, 0, 0);
    options.bits = bits;
    options.hashes = hashes;
    return options;
}

static void test_options_must_suit_the_kind(void **state) {
    (void)state;
    assert_refused(exact_shape(KW_FILTER_BLOCKED, 1000, 3), "only for a classic");
    assert_refused(exact_shape(KW_FILTER_CLASSIC, 1000, 0), "hashes");
    assert_refused(exact_shape(KW_FILTER_CLASSIC, 1000, 65), "hashes");
    assert_refused(exact_shape(KW_FILTER_CLASSIC, 0, 3), "bits");
    assert_refused(exact_shape(KW_FILTER_CLASSIC, UINT64_MAX, 3), "bits");
    kw_filter_options options = exact_shape(KW_FILTER_CLASSIC, 1000, 3);
    options.capacity = 10;
    assert_refused(options, "not both");

    options = options_for(KW_FILTER_WINDOWED, 100, 0.01);
    options.period = 60;
    assert_refused(options, "whole seconds");
    options.periods = 0;
    assert_refused(options, "periods");
    options.kind = KW_FILTER_CUCKOO;
    assert_refused(options, "only for a windowed");
}

static void test_classic_takes_bits_and_hashes(void **state) {
    (void)state;
    kw_filter *filter = open_with(exact_shape(KW_FILTER_CLASSIC, 10001, 7));
    const kw_filter_info info = describe(filter);
    assert_int_equal(info.bits, 10001);
    assert_int_equal(info.hashes, 7);
    assert_int_equal(info.capacity, 990);
    assert_true(fabs(info.error_rate - pow(0.5, 7)) < 1e-4);
    add_keys(filter, 0, 990);
    assert_int_equal(count_held(filter, 0, 990), 990);
    kw_filter_close(filter);

    filter = open_with(exact_shape(KW_FILTER_CLASSIC, 1, 64));
    assert_true(add_key(filter, 1));
    assert_true(describe(filter).current_rate == 1);
    kw_filter_close(filter);
}

static kw_filter_info plan(kw_filter_kind kind, uint64_t capacity, double rate) {
    const kw_filter_options options = options_for(kind, capacity, rate);
    kw_filter_info info = KW_FILTER_INFO_INIT;
    kw_error error;
    assert_ok(kw_filter_plan(&options, &info, &error), &error);
    return info;
}

static void test_plan_foretells_open(void **state) {
    (void)state;
    for_each_kind(kind) {
        kw_filter *filter = open_kind(kind, 12345, 0.003);
        for (int day = 0; day < 3 && kind == KW_FILTER_WINDOWED; day++) {
            assert_int_equal(kw_window_reserve(filter, SOME_MIDNIGHT - day * DAY, NULL, NULL),
                             KW_OK);
        }
        const kw_filter_info planned = plan(kind, 12345, 0.003);
        const kw_filter_info opened = describe(filter);
        assert_int_equal(opened.kind, kind);
        assert_int_equal(opened.seed, 42);
        assert_int_equal(opened.capacity, planned.capacity);
        assert_int_equal(opened.bytes, planned.bytes);
        assert_int_equal(opened.bits, planned.bits);
        assert_int_equal(opened.hashes, planned.hashes);
        assert_int_equal(opened.keys, 0);
        kw_filter_close(filter);
    }
}

static void test_memory_is_within_its_bounds(void **state) {
    (void)state;
    for (int digits = 2; digits <= 4; digits++) {
        const double rate = pow(10, -digits);
        const double classic_bits = -1e6 * log(rate) / (M_LN2 * M_LN2);
        assert_true(plan(KW_FILTER_BLOCKED, 1000000, rate).bits <= 1.13 * classic_bits);
        assert_true(3 * plan(KW_FILTER_CUCKOO, 1000000, rate).bytes <
                    plan(KW_FILTER_COUNTING, 1000000, rate).bytes);
    }
    assert_true(plan(KW_FILTER_CLASSIC, 10000000, 0.0001).bytes <= 22.9 * 1024 * 1024);
}

static void test_estimates_follow_the_contents(void **state) {
    (void)state;
    for_each_kind(kind) {
        const bool grows = kind == KW_FILTER_SCALABLE || kind == KW_FILTER_WINDOWED;
        kw_filter *filter = open_kind(kind, grows ? 0 : 10000, 0.05);
        add_keys(filter, 0, 9000);
        const kw_filter_info info = describe(filter);
        assert_in_range(info.keys, 8700, 9200);
        const double expected = info.current_rate * 50000;
        assert_true(fabs(count_held(filter, 9000, 59000) - expected) < 4 * sqrt(expected));
        kw_filter_close(filter);
    }
}

static void test_a_seed_of_zero_is_random(void **state) {
    (void)state;
    kw_filter_options options = options_for(KW_FILTER_BLOCKED, 10, 0.01);
    options.seed = 0;
    kw_filter *first = open_with(options);
    kw_filter *second = open_with(options);
    assert_int_not_equal(describe(first).seed, describe(second).seed);
    kw_error error;
    assert_int_equal(kw_filter_union(first, second, &error), KW_ERR_INVALID);
    assert_contains(error.message, "seed");
    kw_filter_close(first);
    kw_filter_close(second);
}

static void test_union_holds_the_keys_of_both(void **state) {
    (void)state;
    for_each_kind(kind) {
        kw_filter *filter = open_kind(kind, 1000, 0.001);
        kw_filter *other = open_kind(kind, 1000, 0.001);
        kw_filter *larger = open_kind(kind, 2000, 0.001);
        add_keys(filter, 0, 400);
        add_keys(other, 400, 800);
        if (kind == KW_FILTER_BLOCKED || kind == KW_FILTER_CLASSIC) {
            assert_int_equal(kw_filter_union(filter, larger, NULL), KW_ERR_INVALID);
            assert_int_equal(kw_filter_union(filter, other, NULL), KW_OK);
            assert_in_range(count_held(filter, 0, 1600), 800, 805);
            assert_int_equal(count_held(filter, 0, 800), 800);
        } else {
            assert_int_equal(kw_filter_union(filter, other, NULL), KW_ERR_UNSUPPORTED);
        }
        kw_filter_close(filter);
        kw_filter_close(other);
        kw_filter_close(larger);
    }
}

static void test_remove_undoes_add(void **state) {
    (void)state;
    for_each_kind(kind) {
        kw_filter *filter = open_kind(kind, 1000, 1e-6);
        add_keys(filter, 0, 1000);
        assert_int_equal(remove_key(filter, 5000),
                         can_remove(kind) ? KW_ABSENT : KW_ERR_UNSUPPORTED);
        for (uint64_t key = 0; key < 1000 && can_remove(kind); key++) {
            assert_int_equal(remove_key(filter, key), KW_OK);
        }
        assert_int_equal(count_held(filter, 0, 1000), can_remove(kind) ? 0 : 1000);
        kw_filter_close(filter);
    }
}

static void test_a_saturated_counter_never_falls(void **state) {
    (void)state;
    kw_filter *filter = open_kind(KW_FILTER_COUNTING, 1000, 0.01);
    for (int copies = 14; copies <= 16; copies++) {
        for (int i = 0; i < copies; i++) {
            add_key(filter, copies);
        }
        for (int i = 0; i < copies; i++) {
            assert_int_equal(remove_key(filter, copies), KW_OK);
        }
        assert_int_equal(has_key(filter, copies), copies >= 15);
    }
    kw_filter_close(filter);
}

static void test_a_full_cuckoo_filter_loses_no_key(void **state) {
    (void)state;
    enum { KEYS = 700 };
    uint64_t numbers[KEYS];
    kw_bytes keys[KEYS];
    for (size_t i = 0; i < KEYS; i++) {
        numbers[i] = htole64(i);
        keys[i] = (kw_bytes){&numbers[i], sizeof numbers[i]};
    }
    kw_filter *filter = open_kind(KW_FILTER_CUCKOO, 500, 1e-9);
    bool was_new[KEYS];
    kw_error error;
    assert_int_equal(kw_filter_add_many(filter, keys, KEYS, was_new, &error), KW_ERR_FULL);
    assert_contains(error.message, "no room");
    const uint64_t added = describe(filter).keys;
    assert_in_range(added, 500, KEYS - 1);
    for (size_t i = 0; i < KEYS; i++) {
        assert_int_equal(was_new[i], i < added);
        assert_int_equal(has_key(filter, i), i < added);
    }

    kw_filter_clear(filter);
    for (int copy = 1; copy <= 9; copy++) {
        assert_int_equal(kw_filter_add(filter, "x", 1, NULL, &error),
                         copy <= 8 ? KW_OK : KW_ERR_FULL);
    }
    assert_contains(error.message, "copy");
    kw_filter_close(filter);
}

static void test_repeats_do_not_grow_a_scalable_filter(void **state) {
    (void)state;
    kw_filter *filter = open_kind(KW_FILTER_SCALABLE, 1, 0.01);
    const uint64_t bytes = describe(filter).bytes;
    for (int i = 0; i < 1000000; i++) {
        add_key(filter, 7);
    }
    assert_int_equal(describe(filter).bytes, bytes);
    add_keys(filter, 0, 1000);
    const uint64_t grown = describe(filter).bytes;
    kw_filter_clear(filter);
    add_keys(filter, 1000, 2000);
    assert_int_equal(describe(filter).bytes, grown);
    kw_filter_close(filter);
}

static void test_one_key_at_one_in_a_billion(void **state) {
    (void)state;
    for_each_kind(kind) {
        kw_filter *filter = open_kind(kind, 1, 1e-9);
        add_key(filter, 0);
        assert_int_equal(count_held(filter, 0, 50000), 1);
        assert_true(has_key(filter, 0));
        assert_true(describe(filter).bytes <= 256);
        kw_filter_close(filter);
    }
}

static uint64_t mapped_bytes(void) {
    FILE *sizes = fopen("/proc/self/statm", "r");
    char line[128] = "";
    assert_non_null(fgets(line, sizeof line, sizes));
    (void)fclose(sizes);
    return strtoull(line, NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* A few keys touch only a few pages of it. */
static void test_more_than_2_to_the_32_bits(void **state) {
    (void)state;
    const uint64_t half_a_gibibyte = UINT64_C(1) << 29;
    for (kw_filter_kind kind = KW_FILTER_BLOCKED; kind <= KW_FILTER_CLASSIC; kind++) {
        assert_true(plan(kind, 1000000000, 0.1).bytes > half_a_gibibyte);
        kw_filter *filter = open_kind(kind, 1000000000, 0.1);
        add_keys(filter, 0, 30);
        assert_int_equal(count_held(filter, 0, 30), 30);
        assert_int_equal(count_held(filter, 30, 100), 0);
        const uint64_t before = mapped_bytes();
        kw_filter_close(filter);
        assert_true(mapped_bytes() + half_a_gibibyte < before);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_never_denies_a_key_of_the_exact_set),
        cmocka_unit_test(test_batches_answer_as_single_calls_do),
        cmocka_unit_test(test_bad_rates_and_sizes_are_errors),
        cmocka_unit_test(test_options_must_suit_the_kind),
        cmocka_unit_test(test_classic_takes_bits_and_hashes),
        cmocka_unit_test(test_plan_foretells_open),
        cmocka_unit_test(test_memory_is_within_its_bounds),
        cmocka_unit_test(test_estimates_follow_the_contents),
        cmocka_unit_test(test_a_seed_of_zero_is_random),
        cmocka_unit_test(test_union_holds_the_keys_of_both),
        cmocka_unit_test(test_remove_undoes_add),
        cmocka_unit_test(test_a_saturated_counter_never_falls),
        cmocka_unit_test(test_a_full_cuckoo_filter_loses_no_key),
        cmocka_unit_test(test_repeats_do_not_grow_a_scalable_filter),
        cmocka_unit_test(test_one_key_at_one_in_a_billion),
        cmocka_unit_test(test_more_than_2_to_the_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
