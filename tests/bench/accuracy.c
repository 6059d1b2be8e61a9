/* The filters' memory and measured false-positive rates, on decimal integer keys. Seeds are fixed,
 * so these figures are the same on every machine. */
#include "bench.h"

#include <keyweir/filter.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct outcome {
    double percent; /* the mean over the seeds */
    double worst_percent;
    uint64_t bytes; /* the most that any took */
} outcome;

/* Counts up in decimal, in place: formatting each key would take most of the run. */
typedef struct counter {
    char digits[20];
    size_t start;
} counter;

static kw_bytes next_key(counter *number) {
    size_t place = sizeof number->digits;
    while (place > number->start && number->digits[place - 1] == '9') {
        number->digits[--place] = '0';
    }
    if (place > number->start) {
        number->digits[place - 1]++;
    } else {
        number->digits[--number->start] = '1';
    }
    return (kw_bytes){&number->digits[number->start], sizeof number->digits - number->start};
}

static outcome try_seeds(kw_filter_options options, uint64_t keys, uint64_t seeds,
                         uint64_t probes) {
    outcome result = {0};
    for (options.seed = 1; options.seed <= seeds; options.seed++) {
        kw_filter *filter;
        kw_error error;
        bench_check(kw_filter_open(&filter, &options, &error), &error);
        counter number = {.start = sizeof number.digits};
        for (uint64_t i = 0; i < keys; i++) {
            const kw_bytes key = next_key(&number);
            bench_check(kw_filter_add(filter, key.data, key.length, NULL, &error), &error);
        }
        uint64_t passed = 0;
        for (uint64_t i = 0; i < probes; i++) {
            const kw_bytes key = next_key(&number);
            passed += kw_filter_may_contain(filter, key.data, key.length);
        }
        kw_filter_info info = KW_FILTER_INFO_INIT;
        bench_check(kw_filter_describe(filter, &info, &error), &error);
        kw_filter_close(filter);
        const double percent = 100 * (double)passed / (double)probes;
        result.percent += percent / (double)seeds;
        result.worst_percent = fmax(result.worst_percent, percent);
        result.bytes = info.bytes > result.bytes ? info.bytes : result.bytes;
    }
    return result;
}

static kw_filter_options options_for(kw_filter_kind kind, uint64_t capacity, double rate) {
    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.kind = kind;
    options.capacity = capacity;
    options.error_rate = rate;
    return options;
}

static void measure_blocked(double rate) {
    const uint64_t keys = 1000000;
    if (!bench_group("accuracy/blocked/%g%%", 100 * rate)) {
        return;
    }
    /* 40,000 false positives measure the rate to 0.5%, well inside the margin that sizing leaves.
     * A quick run sees too few to judge by. */
    const uint64_t seeds = 4;
    const double passes = bench_is_quick() ? 1000 : 40000;
    const outcome result = try_seeds(options_for(KW_FILTER_BLOCKED, keys, rate), keys, seeds,
                                     (uint64_t)fmax(1e6, passes / rate / (double)seeds));
    const double classic_bits = -(double)keys * log(rate) / (M_LN2 * M_LN2);
    bench_figure("rate", result.percent, "%",
                 bench_is_quick() ? bench_no_target() : bench_at_most(100 * rate));
    bench_figure("of-classic-bits", 8 * (double)result.bytes / classic_bits, "x",
                 bench_at_most(1.13));
}

static void measure_scalable(uint64_t capacity, double rate, uint64_t keys) {
    if (!bench_group("accuracy/scalable/%g%%/%" PRIu64 "-to-%" PRIu64, 100 * rate, capacity,
                     keys)) {
        return;
    }
    const outcome result = try_seeds(options_for(KW_FILTER_SCALABLE, capacity, rate), keys,
                                     bench_is_quick() ? 5 : 50, 200000);
    bench_figure("rate", result.percent, "%", bench_at_most(100 * rate));
    bench_figure("worst-seed", result.worst_percent, "%", bench_no_target());
    bench_figure("memory", (double)result.bytes / 1024, "KiB", bench_no_target());
}

static void measure_classic(void) {
    if (bench_group("accuracy/classic/0.01%%/10M")) {
        const outcome result = try_seeds(options_for(KW_FILTER_CLASSIC, 10000000, 0.0001), 0, 1, 1);
        bench_figure("memory", (double)result.bytes / 1048576, "MiB", bench_at_most(22.9));
    }
}

void bench_accuracy(void) {
    measure_blocked(0.01);
    measure_blocked(0.001);
    measure_blocked(0.0001);
    measure_classic();
    measure_scalable(100, 0.01, 1000);
    measure_scalable(100, 0.01, 10000);
    measure_scalable(100, 0.01, 100000);
    measure_scalable(500000, 0.001, 500000);
}
