/* What the filter tests share. A key is given by its number, and is that number's eight bytes. */
#ifndef TEST_FILTER_FIXTURES_H
#define TEST_FILTER_FIXTURES_H

#include "support/testing.h"

#include <keyweir/filter.h>
#include <keyweir/window.h>

#define for_each_kind(kind)                                                                        \
    for (kw_filter_kind kind = KW_FILTER_BLOCKED; (kind) <= KW_FILTER_WINDOWED; (kind)++)

#define DAY KW_SECONDS(86400)
/* 2031-05-17T00:00:00Z */
#define SOME_MIDNIGHT KW_SECONDS(1936742400)

/* With a fixed seed; a windowed filter gets three periods. */
kw_filter_options options_for(kw_filter_kind kind, uint64_t capacity, double error_rate);
kw_filter *open_with(kw_filter_options options);
kw_filter *open_kind(kw_filter_kind kind, uint64_t capacity, double error_rate);
kw_filter_info describe(const kw_filter *filter);

/* Makes a windowed filter read the time from `*now`. Other kinds are left alone. */
void follow_clock(kw_filter *filter, int64_t *now);

/* Says whether the key was new. */
bool add_key(kw_filter *filter, uint64_t key);
bool has_key(const kw_filter *filter, uint64_t key);
kw_status remove_key(kw_filter *filter, uint64_t key);

/* For the keys from `first` up to, but not including, `end`. */
void add_keys(kw_filter *filter, uint64_t first, uint64_t end);
uint64_t count_held(const kw_filter *filter, uint64_t first, uint64_t end);

static inline bool can_remove(kw_filter_kind kind) {
    return kind == KW_FILTER_COUNTING || kind == KW_FILTER_CUCKOO;
}

#endif
