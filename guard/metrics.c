/* Stats in Prometheus's text format. A guard's name needs no escaping in a label. */
#include "guard.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>

typedef struct metrics_page {
    FILE *out;
    kw_guard *const *guards;
    const kw_stats *stats;
    size_t count;
} metrics_page;

static void describe(const metrics_page *page, const char *name, const char *type,
                     const char *help) {
    (void)fprintf(page->out, "# HELP keyweir_%s %s\n# TYPE keyweir_%s %s\n", name, help, name,
                  type);
}

/* Leaves the labels open. */
static void begin_sample(const metrics_page *page, size_t guard, const char *name) {
    const kw_setup *setup = &page->guards[guard]->setup;
    (void)fprintf(page->out, "keyweir_%s{guard=\"%s\"%s", name, setup->name,
                  setup->labels != NULL ? setup->labels : "");
}

static void write_number(const metrics_page *page, size_t guard, const char *name, double value) {
    begin_sample(page, guard, name);
    (void)fprintf(page->out, "} %.16g\n", value);
}

static void write_state(const metrics_page *page, size_t guard, const char *name,
                        const char *state) {
    begin_sample(page, guard, name);
    (void)fprintf(page->out, ",state=\"%s\"} 1\n", state);
}

static void write_load_times(const metrics_page *page, size_t guard) {
    const kw_stats *stats = &page->stats[guard];
    uint64_t so_far = 0;
    for (size_t i = 0; i < KW_LOAD_BUCKETS; i++) {
        so_far += stats->load_buckets[i];
        begin_sample(page, guard, "load_seconds_bucket");
        if (i < KW_LOAD_BUCKETS - 1) {
            (void)fprintf(page->out, ",le=\"%.9g\"", kw_in_seconds(kw_load_bucket_bound(i)));
        } else {
            (void)fputs(",le=\"+Inf\"", page->out);
        }
        (void)fprintf(page->out, "} %" PRIu64 "\n", so_far);
    }
    write_number(page, guard, "load_seconds_sum", stats->load_seconds);
    write_number(page, guard, "load_seconds_count", (double)so_far);
}

#define WRITE_FAMILY(name, type, help, write, value)                                               \
    describe(page, name, type, help);                                                              \
    for (size_t i = 0; i < page->count; i++) {                                                     \
        write(page, i, name, value);                                                               \
    }
#define WRITE_COUNTER(name, help)                                                                  \
    WRITE_FAMILY(#name "_total", "counter", help, write_number, (double)page->stats[i].name)
#define WRITE_GAUGE(type, name, help)                                                              \
    WRITE_FAMILY(#name, "gauge", help, write_number, (double)page->stats[i].name)
#define WRITE_STATE(name, help) WRITE_FAMILY(#name, "gauge", help, write_state, page->stats[i].name)

static void write_page(const metrics_page *page) {
    KW_COUNTERS(WRITE_COUNTER)
    KW_GAUGES(WRITE_GAUGE)
    KW_STATES(WRITE_STATE)
    describe(page, "load_seconds", "histogram", "Time that calls to the source took.");
    for (size_t i = 0; i < page->count; i++) {
        write_load_times(page, i);
    }
}

static kw_status render(metrics_page *page, char **text, kw_error *error) {
    /* The program's locale may write decimal commas. */
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    size_t length = 0;
    page->out = plain != (locale_t)0 ? open_memstream(text, &length) : NULL;
    bool whole = page->out != NULL;
    if (whole) {
        const locale_t before = uselocale(plain);
        write_page(page);
        (void)uselocale(before);
        whole = !ferror(page->out);
        whole &= fclose(page->out) == 0 && *text != NULL;
    }
    if (plain != (locale_t)0) {
        freelocale(plain);
    }
    if (!whole) {
        free(*text);
        *text = NULL;
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the metrics");
    }
    return KW_OK;
}

kw_status kw_guard_metrics(kw_guard *const *guards, size_t count, char **text, kw_error *error) {
    *text = NULL;
    kw_stats *stats = calloc(count + 1, sizeof *stats);
    if (stats == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the metrics");
    }
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < count; i++) {
        stats[i].size = sizeof *stats;
        status = kw_guard_stats(guards[i], &stats[i], error);
    }
    if (status == KW_OK) {
        status = render(&(metrics_page){NULL, guards, stats, count}, text, error);
    }
    free(stats);
    return status;
}
