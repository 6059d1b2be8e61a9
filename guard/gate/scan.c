#include "gate/scan.h"

#include "filter/for_gate.h"
#include "gate/spelling.h"

#define MIN_CAPACITY 1024.0
/* Far more than memory holds; it keeps a wild count from overflowing. */
#define MAX_CAPACITY 1e18
/* For a source that cannot count. A table that is larger is scanned twice the first time. */
#define FIRST_GUESS 50000

/* Keys go to the filter in batches, whose blocks are fetched while the batch fills. */
#define BATCH_KEYS 256
#define KEYS_PER_PROGRESS 65536

typedef struct scanner {
    kw_scan scan; /* first, so that the callbacks find the rest */
    kw_gate *gate;
    kw_scan_control *control;
    uint64_t resets;
    uint64_t scanned;
    uint64_t reported;
    kw_instant throttled_until;
    kw_error failure; /* of a callback, in case the source ignores it */
    const kw_filter *next;
    size_t count;
    uint64_t prepared[BATCH_KEYS];
} scanner;

static bool is_cancelled(kw_scan *scan) {
    const scanner *self = (const scanner *)scan;
    return atomic_load_explicit(&self->control->stopping, memory_order_relaxed) ||
           atomic_load_explicit(&self->gate->resets, memory_order_relaxed) != self->resets;
}

static void report_progress(scanner *self) {
    const kw_guard_options *options = &self->gate->setup->options;
    self->reported = self->scanned;
    if (options->progress != NULL) {
        options->progress(options->context, self->scanned, self->control->expected);
    }
}

static void wait_while_held(scanner *self) {
    const kw_clock *clock = &self->gate->setup->clock;
    kw_monitor *upkeep = &self->gate->upkeep;
    kw_lock(&upkeep->lock);
    while (!is_cancelled(&self->scan) &&
           (self->control->paused || kw_clock_now(clock) < self->throttled_until)) {
        const kw_instant until = self->control->paused ? KW_FOREVER : self->throttled_until;
        (void)kw_monitor_wait(upkeep, kw_clock_wake_time(clock, until));
    }
    kw_unlock(&upkeep->lock);
}

static void throttle(scanner *self, size_t keys) {
    const kw_setup *setup = self->gate->setup;
    const uint64_t rate = setup->options.scan_keys_per_second;
    if (rate != 0) {
        /* A little credit makes up for late wake-ups; a stall earns no burst. */
        const kw_instant earliest = kw_clock_now(&setup->clock) - KW_MILLISECONDS(10);
        self->throttled_until = kw_max(self->throttled_until, earliest) +
                                (kw_duration)(keys * (uint64_t)KW_SECONDS(1) / rate);
        wait_while_held(self);
    }
}

static void flush(scanner *self) {
    kw_gate_next_add(self->gate, self->prepared, self->count);
    self->scanned += self->count;
    atomic_store_explicit(&self->control->scanned, self->scanned, memory_order_relaxed);
    self->count = 0;
}

KW_HOT kw_status take(scanner *self, kw_bytes canonical) {
    self->prepared[self->count++] = kw_filter_prepare_add(self->next, canonical);
    if (self->count == BATCH_KEYS) {
        flush(self);
        if (self->scanned - self->reported >= KEYS_PER_PROGRESS) {
            report_progress(self);
        }
        throttle(self, BATCH_KEYS);
    }
    if (atomic_load_explicit(&self->control->paused, memory_order_relaxed)) {
        wait_while_held(self);
    }
    return is_cancelled(&self->scan) ? KW_ERR_CANCELLED : KW_OK;
}

static kw_status on_add(kw_scan *scan, const void *key, size_t length) {
    scanner *self = (scanner *)scan;
    char scratch[KW_SCRATCH_BYTES];
    kw_bytes canonical;
    const kw_status status = kw_spell_stored(&self->gate->setup->source, (kw_bytes){key, length},
                                             scratch, &canonical, &self->failure);
    if (status != KW_OK) {
        return status != KW_ABSENT ? status : is_cancelled(scan) ? KW_ERR_CANCELLED : KW_OK;
    }
    return take(self, canonical);
}

static kw_status on_add_int64(kw_scan *scan, int64_t key) {
    scanner *self = (scanner *)scan;
    char digits[KW_INT64_TEXT_BYTES];
    const kw_bytes text = kw_int64_format(key, digits);
    return self->gate->setup->source.key_kind == KW_KEY_CUSTOM
               ? on_add(scan, text.data, text.length)
               : take(self, text);
}

/* The last filter knows best, and costs the database nothing, unless it missed changes or is so
 * full that it cannot tell new keys from old. */
static uint64_t expected_keys(scanner *self) {
    const kw_source *source = &self->gate->setup->source;
    kw_generation current;
    const kw_standing standing = kw_gate_current(self->gate, &current);
    uint64_t counted = 0;
    kw_error ignored; /* if it matters, the scan fails too */
    if ((standing != KW_FILTER_WHOLE || current.keys > current.capacity) && source->count != NULL &&
        source->count(source->context, &self->scan, &counted, &ignored) == KW_OK) {
        return counted;
    }
    return current.keys;
}

/* Leaves the next filter with the gate only if it returns KW_OK. */
static kw_status fill_next(scanner *self, uint64_t keys, kw_generation *next, kw_error *error) {
    const kw_setup *setup = self->gate->setup;
    const double wanted = (double)keys * (1 + setup->options.headroom);
    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.capacity = (uint64_t)(wanted < MIN_CAPACITY   ? MIN_CAPACITY
                                  : wanted > MAX_CAPACITY ? MAX_CAPACITY
                                                          : wanted);
    options.error_rate = setup->options.error_rate;
    *next = (kw_generation){.capacity = options.capacity, .began = kw_clock_now(&setup->clock)};
    kw_status status = kw_filter_open(&next->filter, &options, error);
    if (status != KW_OK) {
        return status;
    }
    /* Visible first: a write that the scan does not see is then reported into it. */
    self->resets = kw_gate_next_begin(self->gate, next->filter);
    self->next = next->filter;
    self->scanned = 0;
    self->reported = 0;
    self->control->scanned = 0;
    kw_error_reset(error);
    status = setup->source.scan(setup->source.context, &self->scan, error);
    flush(self);
    next->keys = self->scanned;
    if (self->failure.status != KW_OK) {
        status = kw_pass_on(error, &self->failure);
    }
    if (status == KW_OK && !is_cancelled(&self->scan)) {
        report_progress(self);
        return KW_OK;
    }
    kw_gate_next_abandon(self->gate);
    return is_cancelled(&self->scan) ? KW_CONFLICT : kw_callback_failed(error, status, "the scan");
}

kw_status kw_scan_rebuild(kw_gate *gate, kw_scan_control *control, kw_error *error) {
    scanner self = {
        .scan = {sizeof self.scan, on_add, on_add_int64, is_cancelled},
        .gate = gate,
        .control = control,
        .resets = gate->resets,
    };
    control->scanned = 0;
    control->expected = expected_keys(&self);
    const bool blind = gate->standing == KW_FILTER_NONE && gate->setup->source.count == NULL;
    kw_generation next;
    kw_status status = fill_next(&self, blind ? FIRST_GUESS : control->expected, &next, error);
    if (status == KW_OK && next.keys > next.capacity) {
        kw_gate_next_abandon(gate);
        control->expected = next.keys;
        status = fill_next(&self, next.keys, &next, error);
    }
    if (status != KW_OK) {
        return status;
    }
    return kw_gate_next_commit(gate, &next, self.resets) ? KW_OK : KW_CONFLICT;
}
