#include "gate/trust.h"

void kw_trust_init(kw_trust *trust, const kw_setup *setup) {
    trust->setup = setup;
    trust->feed_until = setup->options.sole_writer ? KW_FOREVER : 0;
    trust->filter_until = KW_FOREVER;
    kw_mutex_init(&trust->lock);
}

void kw_trust_destroy(kw_trust *trust) {
    kw_cursor_clear(&trust->position);
}

void kw_trust_set_mode(kw_trust *trust, kw_mode mode) {
    trust->mode = mode;
}

void kw_trust_extend(kw_trust *trust, kw_instant as_of) {
    trust->feed_until = kw_max(trust->feed_until, as_of + trust->setup->options.max_lag);
}

void kw_trust_advance(kw_trust *trust, kw_bytes position) {
    kw_lock(&trust->lock);
    /* Without memory it stays where it was, which only means replaying more. */
    (void)kw_cursor_set(&trust->position, position);
    kw_unlock(&trust->lock);
}

void kw_trust_revoke(kw_trust *trust) {
    trust->feed_until = 0;
    kw_trust_advance(trust, (kw_bytes){NULL, 0});
}

bool kw_trust_has_position(kw_trust *trust) {
    kw_lock(&trust->lock);
    const bool has_one = trust->position.length > 0;
    kw_unlock(&trust->lock);
    return has_one;
}

kw_status kw_trust_position(kw_trust *trust, kw_cursor *position) {
    kw_lock(&trust->lock);
    const kw_status status = kw_cursor_set(position, kw_cursor_bytes(&trust->position));
    kw_unlock(&trust->lock);
    return status;
}

void kw_trust_new_filter(kw_trust *trust, kw_filter_state state, kw_instant scan_began) {
    trust->state = state;
    trust->filter_until = kw_after(scan_began, trust->setup->options.max_filter_age);
}

void kw_trust_move(kw_trust *trust, kw_filter_state from, kw_filter_state to) {
    (void)atomic_compare_exchange_strong(&trust->state, &from, to);
}

static const char *describe(const kw_trust *trust, bool feed_failing) {
    const kw_instant now = kw_clock_now(&trust->setup->clock);
    const kw_filter_state state = trust->state;
    if (state == KW_FILTER_NONE) {
        return "no_filter";
    }
    if (now >= trust->feed_until && feed_failing) {
        return "feed_failing";
    }
    if (state != KW_FILTER_COMPLETE) {
        return state == KW_FILTER_SAVED ? "saved_filter" : "gap";
    }
    if (now >= trust->feed_until) {
        return "feed_behind";
    }
    return now >= trust->filter_until ? "filter_too_old" : "trusted";
}

void kw_trust_report(const kw_trust *trust, kw_stats *stats) {
    static const char *const mode_names[] = {"enforce", "shadow", "off"};
    stats->mode = mode_names[atomic_load(&trust->mode)];
    stats->trust = describe(trust, stats->feed_error[0] != '\0');
    stats->filter_trusted = strcmp(stats->trust, "trusted") == 0;
}
