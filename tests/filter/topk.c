#include "support/testing.h"

#include <keyweir/topk.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static kw_topk *open_topk(uint32_t k, uint32_t max_key_length, uint32_t width) {
    kw_topk_options options = KW_TOPK_OPTIONS_INIT;
    options.k = k;
    options.max_key_length = max_key_length;
    options.width = width;
    options.seed = 42;
    kw_topk *topk;
    kw_error error;
    assert_ok(kw_topk_open(&topk, &options, &error), &error);
    return topk;
}

static void add_times(kw_topk *topk, const char *key, int times) {
    for (int i = 0; i < times; i++) {
        kw_topk_add(topk, key, strlen(key));
    }
}

static void print_entry(void *stream, kw_bytes key, uint64_t count) {
    (void)fprintf(stream, "%.*s=%d ", (int)key.length, (const char *)key.data, (int)count);
}

static const char *listing(const kw_topk *topk) {
    static char text[1024];
    text[0] = '\0';
    FILE *stream = fmemopen(text, sizeof text, "w");
    assert_int_equal(kw_topk_list(topk, print_entry, stream, NULL), KW_OK);
    (void)fclose(stream);
    return text;
}

static void test_lists_the_most_frequent_first(void **state) {
    (void)state;
    kw_topk *topk = open_topk(3, 0, 0);
    assert_string_equal(listing(topk), "");
    add_times(topk, "a", 2);
    add_times(topk, "b", 5);
    add_times(topk, "", 3);
    assert_string_equal(listing(topk), "b=5 =3 a=2 ");
    add_times(topk, "late", 4);
    assert_string_equal(listing(topk), "b=5 late=4 =3 ");
    assert_int_equal(kw_topk_count(topk, "late", 4), 4);
    assert_int_equal(kw_topk_count(topk, "a", 1), 0);

    kw_topk_clear(topk);
    kw_topk_add_many(topk, (kw_bytes[]){{"b", 1}, {NULL, 0}, {"b", 1}}, 3);
    assert_string_equal(listing(topk), "b=2 =1 ");
    kw_topk_close(topk);
}

static void test_long_keys_are_counted_whole_and_listed_cut(void **state) {
    (void)state;
    kw_topk *topk = open_topk(0, 4, 0);
    add_times(topk, "prefix-one", 2);
    add_times(topk, "prefix-two", 1);
    assert_string_equal(listing(topk), "pref=2 pref=1 ");
    kw_topk_close(topk);
}

/* Half of the stream follows Zipf's law, and the other half never repeats. */
static void test_finds_the_top_of_a_flood(void **state) {
    (void)state;
    enum { RANKS = 10000 };
    static uint64_t exact[RANKS];
    kw_topk *topk = open_topk(20, 0, 0);
    unsigned seed = 1;
    for (uint64_t junk = RANKS; junk < RANKS + 60000; junk++) {
        const uint64_t rank = (uint64_t)pow(RANKS, rand_r(&seed) / (RAND_MAX + 1.0));
        exact[rank]++;
        kw_topk_add(topk, &rank, sizeof rank);
        kw_topk_add(topk, &junk, sizeof junk);
    }
    for (uint64_t rank = 1; rank <= 15; rank++) {
        assert_in_range(kw_topk_count(topk, &rank, sizeof rank), exact[rank] * 95 / 100,
                        exact[rank]);
    }
    kw_topk_close(topk);
}

static void test_junk_does_not_wear_down_a_frequent_key(void **state) {
    (void)state;
    kw_topk *topk = open_topk(1, 0, 1);
    add_times(topk, "hot", 200);
    for (uint64_t junk = 0; junk < 1000; junk++) {
        kw_topk_add(topk, &junk, sizeof junk);
    }
    add_times(topk, "hot", 10);
    assert_string_equal(listing(topk), "hot=210 ");
    kw_topk_close(topk);
}

static void *add_a_thousand(void *topk) {
    add_times(topk, "hot", 1000);
    return NULL;
}

static void ask_from_the_visitor(void *topk, kw_bytes key, uint64_t count) {
    (void)count;
    assert_true(kw_topk_count(topk, key.data, key.length) > 0);
}

static void test_threads_add_while_one_lists(void **state) {
    (void)state;
    kw_topk *topk = open_topk(0, 0, 0);
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, add_a_thousand, topk), 0);
    }
    for (int i = 0; i < 100; i++) {
        assert_int_equal(kw_topk_list(topk, ask_from_the_visitor, topk, NULL), KW_OK);
    }
    for (size_t i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_string_equal(listing(topk), "hot=2000 ");
    kw_topk_close(topk);
}

static void test_limits(void **state) {
    (void)state;
    const kw_topk_options refused[] = {{.size = sizeof refused[0], .k = 1001},
                                       {.size = sizeof refused[0], .max_key_length = 4097},
                                       {.size = sizeof refused[0], .width = UINT32_MAX}};
    for (size_t i = 0; i < 3; i++) {
        kw_topk *topk;
        kw_error error;
        assert_int_equal(kw_topk_open(&topk, &refused[i], &error), KW_ERR_INVALID);
        assert_contains(error.message, "must be at most");
        assert_null(topk);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lists_the_most_frequent_first),
        cmocka_unit_test(test_long_keys_are_counted_whole_and_listed_cut),
        cmocka_unit_test(test_finds_the_top_of_a_flood),
        cmocka_unit_test(test_junk_does_not_wear_down_a_frequent_key),
        cmocka_unit_test(test_threads_add_while_one_lists),
        cmocka_unit_test(test_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
