#include "gate/scan.h"

#include "base/errors.h"
#include "base/hot.h"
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

typedef struct scan_run {
    kw_scan scan; /* first, so that the callbacks find the rest */
    kw_setup *setup;
    kw_generations *generations;
    kw_scanner *scanner;
    uint64_t resets;
    uint64_t scanned;
    uint64_t reported;
    kw_instant throttled_until;
    kw_error failure; /* of a callback, in case the source ignores it */
    const kw_filter *next;
    size_t count;
    uint64_t prepared[BATCH_KEYS];
} scan_run;

static bool is_cancelled(kw_scan *scan) {
    const scan_run *self = (const scan_run *)scan;
    return atomic_load_explicit(&self->scanner->stopping, memory_order_relaxed) ||
           kw_generations_resets(self->generations) != self->resets;
}

static void report_progress(scan_run *self) {
    const kw_guard_options *options = &self->setup->options;
    self->reported = self->scanned;
    if (options->progress != NULL) {
        options->progress(options->context, self->scanned, self->scanner->expected);
    }
}

static void wait_while_held(scan_run *self) {
    const kw_clock *clock = &self->setup->clock;
    kw_monitor *monitor = &self->scanner->monitor;
    kw_lock(&monitor->lock);
    while (!is_cancelled(&self->scan) &&
           (self->scanner->paused || kw_clock_now(clock) < self->throttled_until)) {
        const kw_instant until = self->scanner->paused ? KW_FOREVER : self->throttled_until;
        (void)kw_monitor_wait(monitor, kw_clock_wake_time(clock, until));
    }
    kw_unlock(&monitor->lock);
}

static void throttle(scan_run *self, size_t keys) {
    const kw_setup *setup = self->setup;
    const uint64_t rate = setup->options.scan_keys_per_second;
    if (rate != 0) {
        /* A little credit makes up for late wake-ups; a stall earns no burst. */
        const kw_instant earliest = kw_clock_now(&setup->clock) - KW_MILLISECONDS(10);
        self->throttled_until = kw_max(self->throttled_until, earliest) +
                                (kw_duration)(keys * (uint64_t)KW_SECONDS(1) / rate);
        wait_while_held(self);
    }
}

static void flush(scan_run *self) {
    kw_generations_add_scanned(self->generations, self->prepared, self->count);
    self->scanned += self->count;
    atomic_store_explicit(&self->scanner->scanned, self->scanned, memory_order_relaxed);
    self->count = 0;
}

KW_HOT kw_status take(scan_run *self, kw_bytes canonical) {
    self->prepared[self->count++] = kw_filter_prepare_add(self->next, canonical);
    if (self->count == BATCH_KEYS) {
        flush(self);
        if (self->scanned - self->reported >= KEYS_PER_PROGRESS) {
            report_progress(self);
        }
        throttle(self, BATCH_KEYS);
    }
    if (atomic_load_explicit(&self->scanner->paused, memory_order_relaxed)) {
        wait_while_held(self);
    }
    return is_cancelled(&self->scan) ? KW_ERR_CANCELLED : KW_OK;
}

static kw_status on_add(kw_scan *scan, const void *key, size_t length) {
    scan_run *self = (scan_run *)scan;
    char scratch[KW_SCRATCH_BYTES];
    kw_bytes canonical;
    const kw_status status = kw_spell_written(self->setup, "the scan", (kw_bytes){key, length},
                                              scratch, &canonical, &self->failure);
    if (status != KW_OK) {
        return status != KW_ABSENT ? status : is_cancelled(scan) ? KW_ERR_CANCELLED : KW_OK;
    }
    return take(self, canonical);
}

static kw_status on_add_int64(kw_scan *scan, int64_t key) {
    scan_run *self = (scan_run *)scan;
    char digits[KW_DECIMAL_BYTES];
    const kw_bytes text = kw_key_of_integer(self->setup->source.key_kind, key, digits);
    return self->setup->source.key_kind == KW_KEY_CUSTOM ? on_add(scan, text.data, text.length)
                                                         : take(self, text);
}

/* The last filter knows best, and costs the database nothing, unless it missed changes or is so
 * full that it cannot tell new keys from old. */
static uint64_t expected_keys(scan_run *self) {
    const kw_source *source = &self->setup->source;
    kw_generation_info current;
    const kw_filter_state state = kw_generations_describe(self->generations, &current);
    uint64_t counted = 0;
    kw_error ignored; /* if it matters, the scan fails too */
    if ((state != KW_FILTER_COMPLETE || current.keys > current.capacity) && source->count != NULL &&
        source->count(source->context, &self->scan, &counted, &ignored) == KW_OK) {
        return counted;
    }
    return current.keys;
}

/* Leaves the next filter with the gate only if it returns KW_OK. */
static kw_status fill_next(scan_run *self, uint64_t keys, kw_generation_info *next,
                           kw_error *error) {
    const kw_setup *setup = self->setup;
    const double wanted = (double)keys * (1 + setup->options.headroom);
    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.capacity = (uint64_t)(wanted < MIN_CAPACITY   ? MIN_CAPACITY
                                  : wanted > MAX_CAPACITY ? MAX_CAPACITY
                                                          : wanted);
    options.error_rate = setup->options.error_rate;
    *next =
        (kw_generation_info){.capacity = options.capacity, .began = kw_clock_now(&setup->clock)};
    kw_status status = kw_filter_open(&next->filter, &options, error);
    if (status != KW_OK) {
        return status;
    }
    /* Visible first: a write that the scan does not see is then reported into it. */
    self->resets = kw_generations_begin(self->generations, next->filter);
    self->next = next->filter;
    self->scanned = 0;
    self->reported = 0;
    self->scanner->scanned = 0;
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
    kw_generations_abandon(self->generations);
    return is_cancelled(&self->scan) ? KW_CONFLICT : kw_callback_failed(error, status, "the scan");
}

kw_status kw_scanner_rebuild(kw_scanner *scanner, kw_error *error) {
    scan_run self = {
        .scan = {sizeof self.scan, on_add, on_add_int64, is_cancelled},
        .setup = scanner->setup,
        .generations = scanner->generations,
        .scanner = scanner,
        .resets = kw_generations_resets(scanner->generations),
    };
    scanner->scanned = 0;
    scanner->expected = expected_keys(&self);
    kw_generation_info next;
    const bool blind = kw_generations_describe(self.generations, &next) == KW_FILTER_NONE &&
                       self.setup->source.count == NULL;
    kw_status status = fill_next(&self, blind ? FIRST_GUESS : scanner->expected, &next, error);
    if (status == KW_OK && next.keys > next.capacity) {
        kw_generations_abandon(self.generations);
        scanner->expected = next.keys;
        status = fill_next(&self, next.keys, &next, error);
    }
    if (status != KW_OK) {
        return status;
    }
    return kw_generations_commit(self.generations, &next, self.resets) ? KW_OK : KW_CONFLICT;
}

void kw_scanner_init(kw_scanner *scanner, kw_setup *setup, kw_generations *generations) {
    *scanner = (kw_scanner){.setup = setup, .generations = generations};
    kw_monitor_init(&scanner->monitor);
}

void kw_scanner_report(const kw_scanner *scanner, kw_stats *stats) {
    stats->rebuild_paused = scanner->paused;
    stats->rebuild_keys_scanned = scanner->scanned;
    stats->rebuild_keys_expected = scanner->expected;
}
