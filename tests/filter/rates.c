/* The measured false-positive rate is within sampling error of the target, or below it. */
#include "fixtures.h"

#include <math.h>

/* Under a sanitizer or without optimisation, the largest sizes would take minutes. */
#ifdef FULL_SPEED
#define LARGEST 10000000U
#define PROBES 400000U
#else
#define LARGEST 100000U
#define PROBES 10000U
#endif

#define BATCH 500U
#define KEY_SIZE 64

typedef enum style { INTEGERS, UUIDS, URLS, STYLES } style;

static size_t write_decimal(char *text, uint64_t number) {
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
    } while ((number /= 10) > 0);
    memcpy(text, digits + start, sizeof digits - start);
    return sizeof digits - start;
}

static size_t write_key(char *text, style shape, uint64_t number) {
    if (shape == INTEGERS) {
        return write_decimal(text, number);
    }
    if (shape == URLS) {
        char *end = stpcpy(text, "https://shop.example/products/");
        return stpcpy(end + write_decimal(end, number), "?ref=mail") - text;
    }
    const char *end = stpcpy(text, "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx");
    for (char *place = text; place < end; place++) {
        if (*place == 'x') {
            number = number * UINT64_C(6364136223846793005) + 1442695040888963407;
            *place = "0123456789abcdef"[number >> 60];
        }
    }
    return end - text;
}

/* Adds the keys or asks for them, and gives the number that passed. */
static uint64_t feed(kw_filter *filter, style shape, uint64_t first, uint64_t count, bool add) {
    static char texts[BATCH][KEY_SIZE];
    uint64_t passed = 0;
    for (uint64_t done = 0; done < count; done += BATCH) {
        kw_bytes keys[BATCH];
        const size_t batch = count - done < BATCH ? count - done : BATCH;
        for (size_t i = 0; i < batch; i++) {
            keys[i] = (kw_bytes){texts[i], write_key(texts[i], shape, first + done + i)};
        }
        kw_error error;
        bool answers[BATCH] = {0};
        if (add) {
            assert_ok(kw_filter_add_many(filter, keys, batch, NULL, &error), &error);
        } else {
            kw_filter_may_contain_many(filter, keys, batch, answers);
        }
        for (size_t i = 0; i < batch; i++) {
            passed += answers[i];
        }
    }
    return passed;
}

/* One small filter's rate depends on its luck, so those are averaged over seeds. */
static void check_rate(kw_filter_kind kind, style shape, uint64_t keys, double target) {
    const uint64_t seeds = keys <= 100 ? 50 : keys <= 1000 ? 10 : 1;
    const uint64_t probes = PROBES / seeds;
    double sum = 0;
    double squares = 0;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        const uint64_t start = keys > 1000000 ? keys / 2 : 1;
        kw_filter_options options =
            options_for(kind, kind == KW_FILTER_SCALABLE ? start : keys, target);
        options.seed = seed;
        kw_filter *filter = open_with(options);
        feed(filter, shape, 0, keys, true);
        const uint64_t sample = keys < probes ? keys : probes;
        assert_int_equal(feed(filter, shape, keys - sample, sample, false), sample);
        const double rate = (double)feed(filter, shape, keys, probes, false) / (double)probes;
        sum += rate;
        squares += rate * rate;
        kw_filter_close(filter);
    }
    const double mean = sum / (double)seeds;
    const double luck = fmax(0, squares / (double)seeds - mean * mean) / (double)seeds;
    if (mean > target + 4 * sqrt(fmax(luck, target / PROBES))) {
        fail_msg("%s, %lu keys of style %d: %g against %g", kw_filter_kind_name(kind),
                 (unsigned long)keys, shape, mean, target);
    }
}

static void test_small_filters(void **state) {
    (void)state;
    for (kw_filter_kind kind = KW_FILTER_BLOCKED; kind <= KW_FILTER_CUCKOO; kind++) {
        for (uint64_t keys = 1, turn = kind; keys <= 1000; keys *= 10, turn++) {
            check_rate(kind, turn % STYLES, keys, 0.01);
            check_rate(kind, (turn + 1) % STYLES, keys, 0.001);
        }
    }
}

static void test_every_style_of_key(void **state) {
    (void)state;
    for (kw_filter_kind kind = KW_FILTER_BLOCKED; kind <= KW_FILTER_CUCKOO; kind++) {
        for (style shape = INTEGERS; shape < STYLES; shape++) {
            check_rate(kind, shape, PROBES / 4, shape == UUIDS ? 0.001 : 0.01);
        }
    }
    check_rate(KW_FILTER_BLOCKED, INTEGERS, PROBES, 0.5);
    check_rate(KW_FILTER_BLOCKED, INTEGERS, PROBES, 0.0001);
}

static void test_large_filters(void **state) {
    (void)state;
    for (kw_filter_kind kind = KW_FILTER_BLOCKED; kind <= KW_FILTER_CUCKOO; kind++) {
        check_rate(kind, kind == KW_FILTER_BLOCKED ? URLS : INTEGERS, LARGEST, 0.05);
    }
}

static void test_live_periods_share_the_rate(void **state) {
    (void)state;
    int64_t now = SOME_MIDNIGHT;
    kw_filter_options options = options_for(KW_FILTER_WINDOWED, 1, 0.01);
    options.periods = 7;
    kw_filter *filter = open_with(options);
    follow_clock(filter, &now);
    for (uint64_t day = 0; day < 7; day++) {
        now += DAY;
        feed(filter, URLS, day * 2000, 2000, true);
    }
    assert_in_range(feed(filter, URLS, 0, 24000, false), 14000, 14100);
    kw_filter_close(filter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_filters),
        cmocka_unit_test(test_every_style_of_key),
        cmocka_unit_test(test_large_filters),
        cmocka_unit_test(test_live_periods_share_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
