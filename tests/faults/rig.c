#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CALLERS = 6, IDS_EACH = RIG_IDS / CALLERS };

/* For a busy machine. A call that ignores its deadline waits for as long as the fault lasts. */
#define LATENESS KW_SECONDS(3)

/* The guard gets copies of the adapters' tables, with these counters in front. */
static kw_source real_source, counted_source;
static kw_cache real_cache, counted_cache;
static atomic_int loads_running;
static atomic_bool overloaded;
static _Thread_local int cache_calls;

static void begin_load(void) {
    if (++loads_running > RIG_MAX_LOADS) {
        overloaded = true;
    }
    usleep(200); /* so that loads overlap if they may */
}

static kw_status counted_load(void *context, kw_load *load, kw_error *error) {
    begin_load();
    kw_status status = real_source.load(context, load, error);
    loads_running--;
    return status;
}

static kw_status counted_load_many(void *context, kw_load *const *loads, size_t count,
                                   kw_error *error) {
    begin_load();
    kw_status status = real_source.load_many(context, loads, count, error);
    loads_running--;
    return status;
}

#define COUNTED(name)                                                                              \
    static kw_status counted_##name(void *context, kw_cache_request *request, kw_error *error) {   \
        cache_calls++;                                                                             \
        return real_cache.name(context, request, error);                                           \
    }                                                                                              \
    static kw_status counted_##name##_many(void *context, kw_cache_request *const *requests,       \
                                           size_t count, kw_error *error) {                        \
        cache_calls++;                                                                             \
        return real_cache.name##_many(context, requests, count, error);                            \
    }                                                                                              \
    static void count_##name(void) {                                                               \
        counted_cache.name = counted_##name;                                                       \
        counted_cache.name##_many = real_cache.name##_many != NULL ? counted_##name##_many : NULL; \
    }

COUNTED(get)
COUNTED(add)
COUNTED(swap)
COUNTED(remove)

static void install_counters(const rig *setup) {
    counted_source = real_source = *setup->base.source;
    counted_source.load = counted_load;
    counted_source.load_many = real_source.load_many != NULL ? counted_load_many : NULL;
    overloaded = false;
    counted_cache = real_cache = *setup->cache;
    count_get();
    count_add();
    count_swap();
    count_remove();
}

static void set_row(rig *setup, int id, int version) {
    database_run(&setup->base, "DELETE FROM items WHERE id = %d", id);
    if (version != 0) {
        database_run(&setup->base, "INSERT INTO items VALUES (%d, %d)", id, version);
    }
    setup->versions[id] = version;
}

/* By id % 4: rows that stay, rows that are updated, rows that come and go, and junk. */
static bool is_changing(int id) {
    return id % 4 == 1 || id % 4 == 2;
}

void rig_write(rig *setup) {
    const int generation = ++setup->generation;
    database_run(&setup->base, "BEGIN");
    for (int id = 0; id < RIG_IDS; id++) {
        if (is_changing(id) || (id % 4 == 0 && generation == 1)) {
            bool gone = id % 4 == 2 && (id / 4 + generation) % 2 == 0;
            set_row(setup, id, gone ? 0 : generation * 1000 + id);
        }
    }
    database_run(&setup->base, "COMMIT");
}

void rig_change(rig *setup) {
    rig_write(setup);
    char names[RIG_IDS][8];
    kw_bytes keys[RIG_IDS];
    size_t count = 0;
    for (int id = 0; id < RIG_IDS; id++) {
        if (is_changing(id)) {
            keys[count++] = (kw_bytes){names[id], snprintf(names[id], sizeof names[id], "%d", id)};
        }
    }
    const kw_call call = {.size = sizeof call, .timeout = KW_MILLISECONDS(300)};
    kw_instant deadline = kw_now() + call.timeout;
    kw_status status = kw_changed_many(setup->guard, keys, count, &call, NULL);
    assert_true(status == KW_OK || status == KW_ERR_PUBLISH);
    assert_true(kw_now() < deadline + LATENESS);
}

void rig_prepare(rig *setup, test_server *postgres, kw_cache *cache) {
    *setup = (rig){.base = database_open(postgres), .cache = cache};
    install_counters(setup);
    rig_write(setup);
    setup->options = (kw_guard_options){.size = sizeof(kw_guard_options),
                                        .name = "items",
                                        .source = &counted_source,
                                        .cache = &counted_cache,
                                        .sole_writer = true,
                                        .max_loads = RIG_MAX_LOADS};
}

void rig_use_feed(rig *setup, const kw_feed *feed) {
    setup->options.feed = feed;
    setup->options.sole_writer = false;
    setup->options.max_lag = KW_MILLISECONDS(300);
}

void rig_start(rig *setup) {
    kw_error error;
    assert_ok(kw_guard_open(&setup->guard, &setup->options, &error), &error);
    rig_await_recovery(setup);
}

void rig_close(rig *setup) {
    kw_guard_close(setup->guard);
    kw_cache_close(setup->cache);
    database_close(&setup->base);
}

kw_stats rig_stats(const rig *setup) {
    kw_stats stats = KW_STATS_INIT;
    assert_ok(kw_guard_stats(setup->guard, &stats, NULL), NULL);
    return stats;
}

typedef struct caller {
    const rig *setup;
    kw_call call;
    int first_id;
    bool batches;
    traffic seen;
    char complaint[96];
} caller;

/* Every write was reported, or the call is fresh, so not even a stale value may be an old one. */
static void judge(caller *self, int id, kw_result *result) {
    const int version = self->setup->versions[id];
    const long answer = result->status == KW_OK ? strtol(result->value, NULL, 10) : 0;
    if (result->status != KW_OK && result->status != KW_ABSENT) {
        self->seen.unanswered++;
    } else if (answer != version || (result->status == KW_OK && answer == 0)) {
        snprintf(self->complaint, sizeof self->complaint, "id %d is at %d, but the %s said %ld", id,
                 version, kw_layer_name(result->layer), answer);
    }
    self->seen.hits += result->layer == KW_LAYER_CACHE && !result->stale;
    kw_result_release(result);
}

static void look_up(caller *self, int first_id, int count) {
    char names[IDS_EACH][12];
    kw_bytes keys[IDS_EACH];
    kw_result results[IDS_EACH];
    for (int i = 0; i < count; i++) {
        keys[i] = (kw_bytes){names[i], snprintf(names[i], sizeof names[i], "%d", first_id + i)};
    }
    kw_instant deadline = kw_now() + self->call.timeout;
    if (count == 1) {
        kw_get(self->setup->guard, keys->data, keys->length, &self->call, results, NULL);
    } else {
        kw_get_many(self->setup->guard, keys, count, &self->call, results, NULL);
    }
    if (kw_now() > deadline + LATENESS) {
        snprintf(self->complaint, sizeof self->complaint, "id %d outlasted its deadline", first_id);
    }
    for (int i = 0; i < count; i++) {
        judge(self, first_id + i, &results[i]);
    }
}

static void *run_caller(void *argument) {
    caller *self = argument;
    const int step = self->batches ? IDS_EACH : 1;
    for (int i = 0; i < IDS_EACH; i += step) {
        look_up(self, self->first_id + i, step);
    }
    self->seen.cache_calls = cache_calls;
    return NULL;
}

traffic rig_traffic(rig *setup, kw_duration timeout, uint32_t flags) {
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){.setup = setup,
                              .call = {.size = sizeof(kw_call), .timeout = timeout, .flags = flags},
                              .first_id = i * IDS_EACH,
                              .batches = i % 3 == 0};
        assert_int_equal(pthread_create(&threads[i], NULL, run_caller, &callers[i]), 0);
    }
    traffic total = {0};
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        total.hits += callers[i].seen.hits;
        total.unanswered += callers[i].seen.unanswered;
        total.cache_calls += callers[i].seen.cache_calls;
    }
    for (int i = 0; i < CALLERS; i++) {
        assert_string_equal(callers[i].complaint, "");
    }
    assert_false(overloaded);
    return total;
}

static bool has_recovered(rig *setup) {
    int rows = 0;
    for (int id = 0; id < RIG_IDS; id++) {
        rows += setup->versions[id] != 0;
    }
    const traffic seen = rig_traffic(setup, KW_SECONDS(5), 0);
    const kw_stats stats = rig_stats(setup);
    usleep(5000);
    return seen.hits == rows && seen.unanswered == 0 && stats.filter_trusted &&
           !stats.breaker_open && stats.dirty_keys == 0 && stats.unpublished_changes == 0;
}

void rig_await_recovery(rig *setup) {
    assert_eventually(has_recovered(setup));
}
