/* What a rebuild costs: in time beside a bare scan, in memory, and to lookups meanwhile. */
#include "bench.h"
#include "stage.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MIB 1048576.0

typedef struct field {
    uint32_t rows;
    stage_key_type type;
    stage_table table;
    kw_guard_options options;
    kw_guard *guard;
} field;

static uint64_t rebuild(void *context) {
    const field *on = context;
    kw_error error;
    bench_check(kw_guard_rebuild(on->guard, NULL, &error), &error);
    return on->rows;
}

static uint64_t scan_bare(void *context) {
    const field *on = context;
    sqlite3_stmt *scan = NULL;
    (void)sqlite3_prepare_v2(on->table.connection, "SELECT id FROM products", -1, &scan, NULL);
    uint64_t rows = 0;
    while (sqlite3_step(scan) == SQLITE_ROW) {
        rows += on->type == STAGE_TEXT ? sqlite3_column_text(scan, 0) != NULL
                                       : sqlite3_column_int64(scan, 0) != 0;
    }
    (void)sqlite3_finalize(scan);
    return rows;
}

/* Opens the field's guard and rebuilds once. Returns the most memory that this took, in bytes. */
static double open_and_weigh(field *on) {
    stage_reset_peak_memory();
    const double before = stage_process_status("VmRSS");
    on->guard = stage_guard(on->options);
    (void)rebuild(on);
    return (stage_process_status("VmHWM") - before) * 1024;
}

#define LONGEST_NANOSECONDS 10000

/* Times single lookups, clock included, for `span`, or while a rebuild runs if that is 0. */
static double rejection_p99(const field *on, bench_keys *junk, kw_duration span) {
    static uint64_t counts[LONGEST_NANOSECONDS];
    memset(counts, 0, sizeof counts);
    const uint64_t rebuilds = stage_stats(on->guard).rebuilds;
    const kw_instant began = kw_now();
    if (span == 0) {
        const kw_call call = {.size = sizeof call, .flags = KW_NOWAIT};
        bench_check(kw_guard_rebuild(on->guard, &call, NULL), NULL);
    }
    uint64_t total = 0;
    while (span != 0 ? kw_now() < began + span : stage_stats(on->guard).rebuilds == rebuilds) {
        for (size_t i = 0; i < 10000; i++, total++) {
            const kw_bytes key = junk->keys[total % junk->count];
            const kw_instant start = kw_now();
            (void)kw_check(on->guard, key.data, key.length, NULL, NULL);
            const kw_duration took = kw_now() - start;
            counts[took < LONGEST_NANOSECONDS ? took : LONGEST_NANOSECONDS - 1]++;
        }
    }
    size_t nanoseconds = 0;
    for (uint64_t below = counts[0]; below < total - total / 100;) {
        below += counts[++nanoseconds];
    }
    return (double)nanoseconds;
}

static void measure_latency(const field *on) {
    enum { ROUNDS = 5 };
    bench_keys junk = bench_keys_open(2 * MILLION, 10);
    stage_keys_decimal(&junk, 200 * MILLION);
    double idle[ROUNDS];
    double busy[ROUNDS];
    double ratios[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        idle[i] = rejection_p99(on, &junk, KW_MILLISECONDS(300));
        busy[i] = rejection_p99(on, &junk, 0);
        ratios[i] = busy[i] / idle[i];
    }
    bench_samples("p99-idle", idle, ROUNDS, "ns", bench_no_target());
    bench_samples("p99-meanwhile", busy, ROUNDS, "ns", bench_no_target());
    bench_samples("p99-of-idle", ratios, ROUNDS, "x", bench_at_most(2));
    bench_keys_close(&junk);
}

/* Closing, which saves the filter, is not timed. */
static void close_guard(void *context, size_t round) {
    (void)round;
    field *on = context;
    kw_guard_close(on->guard);
    on->guard = NULL;
}

static uint64_t start_warm(void *context) {
    field *on = context;
    on->guard = stage_guard(on->options);
    const kw_stats stats = stage_stats(on->guard);
    bench_check(stats.filter_trusted && stats.rebuilds == 0 ? KW_OK : KW_CONFLICT, NULL);
    return on->rows;
}

static uint64_t start_cold(void *context) {
    field *on = context;
    kw_guard_options options = on->options;
    options.snapshot_path = NULL;
    on->guard = stage_guard(options);
    return on->rows;
}

static void measure_warm_start(field *on) {
    char path[320];
    (void)snprintf(path, sizeof path, "%s.filter", on->table.path);
    on->options.snapshot_path = path;
    close_guard(on, 0);
    on->guard = stage_guard(on->options);
    bench_contender racers[] = {
        {.name = "saved", .prepare = close_guard, .run = start_warm, .context = on},
        {.name = "scan", .prepare = close_guard, .run = start_cold, .context = on}};
    bench_race_briefly(racers, 2, 5);
    bench_time_ratio("vs-scan", &racers[1], &racers[0], bench_at_least(10));
    close_guard(on, 0);
    (void)unlink(path);
}

static void measure_sqlite(stage_key_type type, const char *name) {
    const uint32_t millions = bench_is_quick() ? 1 : 10;
    if (!bench_wants("rebuild/%s", name)) {
        return;
    }
    field on = {.rows = millions * MILLION, .type = type};
    stage_table_open(&on.table, type, on.rows);
    kw_source *source = NULL;
    kw_feed *feed = NULL;
    kw_error error;
    bench_check(kw_sqlite_source_open(&source, &on.table.options, &error), &error);
    bench_check(kw_sqlite_feed_open(&feed, &on.table.options, &error), &error);
    on.options = (kw_guard_options){.source = source, .feed = feed};
    const double peak = open_and_weigh(&on);

    if (bench_group("rebuild/%s/%uM/memory", name, millions)) {
        const double filters = 2 * (double)stage_stats(on.guard).filter_bytes;
        bench_figure("both-filters", filters / MIB, "MiB", bench_no_target());
        bench_figure("peak-beyond-them", (peak - filters) / MIB, "MiB", bench_at_most(16));
    }
    if (bench_group("rebuild/%s/%uM/time", name, millions)) {
        bench_contender racers[] = {{.name = "rebuild", .run = rebuild, .context = &on},
                                    {.name = "bare-scan", .run = scan_bare, .context = &on}};
        bench_race_briefly(racers, 2, 7);
        bench_time_ratio("of-bare-scan", &racers[0], &racers[1], bench_at_most(1.25));
    }
    if (type == STAGE_INTEGER && bench_group("rebuild/%s/%uM/rejections", name, millions)) {
        measure_latency(&on);
    }
    if (type == STAGE_INTEGER && bench_group("rebuild/%s/%uM/warm-start", name, millions)) {
        measure_warm_start(&on);
    }
    close_guard(&on, 0);
    kw_feed_close(feed);
    kw_source_close(source);
    stage_table_close(&on.table);
}

/* From a source that costs nothing, so that the guard's own growth has nowhere to hide. */
static void measure_growth(uint32_t millions) {
    field on = {.rows = millions * MILLION};
    const kw_source source = stage_counting_source(&on.rows);
    on.options.source = &source;
    bench_figure("peak-memory", open_and_weigh(&on) / on.rows, "B/key", bench_no_target());
    bench_contender racer = {.name = "time", .run = rebuild, .context = &on};
    bench_race_briefly(&racer, 1, 3);
    close_guard(&on, 0);
}

void bench_rebuild(void) {
    measure_sqlite(STAGE_INTEGER, "dense");
    if (!bench_is_quick()) {
        measure_sqlite(STAGE_SPARSE, "sparse");
        measure_sqlite(STAGE_TEXT, "text");
    }
    for (uint32_t millions = 1; millions <= (bench_is_quick() ? 10 : 100); millions *= 10) {
        if (bench_group("rebuild/growth/%uM", millions)) {
            measure_growth(millions);
        }
    }
}
