/* Gathers a guard's stats from its parts. */
#include "guard.h"

#include "base/compatibility.h"
#include "filter/for_gate.h"
#include "gate/misses.h"

static const char *trust_of(const kw_guard *guard, bool feed_failing) {
    const kw_gate *gate = &guard->gate;
    const kw_instant now = kw_clock_now(&guard->setup.clock);
    const kw_standing standing = gate->standing;
    if (standing == KW_FILTER_NONE) {
        return "no_filter";
    }
    if (now >= gate->feed_until && feed_failing) {
        return "feed_failing";
    }
    if (standing != KW_FILTER_WHOLE) {
        return standing == KW_FILTER_SAVED ? "saved_filter" : "gap";
    }
    if (now >= gate->feed_until) {
        return "feed_behind";
    }
    return now >= gate->filter_until ? "filter_too_old" : "trusted";
}

static void report_filter(kw_gate *gate, kw_stats *stats) {
    /* A stripe lock keeps the filter from being swapped, and is never held for long. */
    kw_lock(&gate->stripes[0].lock);
    const kw_filter *filter = gate->filter;
    if (filter != NULL) {
        stats->filter_ready = true;
        stats->filter_keys = gate->keys;
        stats->filter_capacity = gate->capacity;
        stats->filter_bytes = kw_filter_bytes(filter);
        stats->filter_age_seconds = kw_in_seconds(kw_clock_now(&gate->setup->clock) - gate->began);
        stats->expected_error_ratio = kw_filter_rate_at(filter, stats->filter_keys);
    }
    kw_unlock(&gate->stripes[0].lock);

    /* The counters are not read at one instant, so the difference may briefly be negative. */
    const double stopped = (double)(stats->filter_rejections + stats->shadow_rejections) -
                           (double)stats->spelling_rejections;
    const double passed = (double)stats->false_positives;
    stats->observed_error_ratio = passed > 0 ? passed / (passed + (stopped > 0 ? stopped : 0)) : 0;
}

kw_status kw_guard_stats(kw_guard *guard, kw_stats *stats, kw_error *error) {
    static const char *const mode_names[] = {"enforce", "shadow", "off"};
    const kw_status status = kw_guard_admit(guard, error);
    if (status != KW_OK) {
        return status;
    }
    kw_stats all;
    memset(&all, 0, sizeof all);
#define READ_COUNTER(name, help) all.name = kw_slots_total(&guard->setup.slots, KW_COUNTER_##name);
    KW_COUNTERS(READ_COUNTER)
    kw_rebuilder_report(&guard->rebuilder, &all);
    kw_follower_report(&guard->follower, &all);
    kw_readthrough_report(&guard->through, &all);
    all.remembered_misses = kw_misses_count(&guard->gate);
    all.mode = mode_names[atomic_load(&guard->gate.mode)];
    all.trust = trust_of(guard, all.feed_error[0] != '\0');
    all.filter_trusted = strcmp(all.trust, "trusted") == 0;
    report_filter(&guard->gate, &all);
    return kw_report_copy(stats, &all, sizeof all, "kw_stats", error);
}
