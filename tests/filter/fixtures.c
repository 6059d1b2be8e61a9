#include "fixtures.h"

#include <endian.h>

kw_filter_options options_for(kw_filter_kind kind, uint64_t capacity, double error_rate) {
    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.kind = kind;
    options.capacity = capacity;
    options.error_rate = error_rate;
    options.seed = 42;
    options.periods = kind == KW_FILTER_WINDOWED ? 3 : 0;
    return options;
}

kw_filter *open_with(kw_filter_options options) {
    kw_filter *filter;
    kw_error error;
    assert_ok(kw_filter_open(&filter, &options, &error), &error);
    return filter;
}

kw_filter *open_kind(kw_filter_kind kind, uint64_t capacity, double error_rate) {
    static int64_t standstill = SOME_MIDNIGHT;
    kw_filter *filter = open_with(options_for(kind, capacity, error_rate));
    follow_clock(filter, &standstill);
    return filter;
}

kw_filter_info describe(const kw_filter *filter) {
    kw_filter_info info = KW_FILTER_INFO_INIT;
    kw_error error;
    assert_ok(kw_filter_describe(filter, &info, &error), &error);
    return info;
}

static int64_t read_time(void *now) {
    return __atomic_load_n((int64_t *)now, __ATOMIC_RELAXED);
}

void follow_clock(kw_filter *filter, int64_t *now) {
    kw_window_hooks hooks = KW_WINDOW_HOOKS_INIT;
    hooks.clock = read_time;
    hooks.context = now;
    (void)kw_window_set_hooks(filter, &hooks, NULL);
}

bool add_key(kw_filter *filter, uint64_t key) {
    key = htole64(key);
    bool was_new;
    kw_error error;
    assert_ok(kw_filter_add(filter, &key, sizeof key, &was_new, &error), &error);
    return was_new;
}

bool has_key(const kw_filter *filter, uint64_t key) {
    key = htole64(key);
    return kw_filter_may_contain(filter, &key, sizeof key);
}

kw_status remove_key(kw_filter *filter, uint64_t key) {
    key = htole64(key);
    return kw_filter_remove(filter, &key, sizeof key, NULL);
}

void add_keys(kw_filter *filter, uint64_t first, uint64_t end) {
    for (uint64_t key = first; key < end; key++) {
        add_key(filter, key);
    }
}

uint64_t count_held(const kw_filter *filter, uint64_t first, uint64_t end) {
    uint64_t held = 0;
    for (uint64_t key = first; key < end; key++) {
        held += has_key(filter, key);
    }
    return held;
}
