#include "support/cache_conformance.h"
#include "support/child.h"
#include "support/failing_allocator.h"

#include <keyweir/memory.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BUDGET = 256 << 10, VALUE_SIZE = 200, ROOM_FOR_ABOUT = BUDGET / (VALUE_SIZE + 100) };

static char filler[4 << 20];

static kw_status open_sized(kw_cache **cache, size_t max_bytes, kw_error *error) {
    kw_memory_options options = KW_MEMORY_OPTIONS_INIT;
    options.max_bytes = max_bytes;
    return kw_memory_cache_open(cache, &options, error);
}

static int open_small(void **state) {
    return open_sized((kw_cache **)state, BUDGET, NULL);
}

static int close_cache(void **state) {
    kw_cache_close(*state);
    return 0;
}

static kw_status store(kw_cache *cache, kw_cache_fn *function, int id, size_t size) {
    cache_call call = cache_call_make((kw_bytes){&id, sizeof id}, (kw_bytes){filler, size});
    return function(cache->context, &call.request, NULL);
}

static bool holds(kw_cache *cache, int id, size_t size) {
    return cache_compare(cache, (kw_bytes){&id, sizeof id}, (kw_bytes){filler, size}) == KW_OK;
}

/* As a guard does it: a get, and after a miss a lease and a swap. Returns the number of hits. */
static int look_up(kw_cache *cache, int first, int count, size_t size) {
    int hits = 0;
    for (int id = first; id < first + count; id++) {
        if (holds(cache, id, size)) {
            hits++;
        } else {
            assert_ok(store(cache, cache->add, id, 0), NULL);
            assert_ok(store(cache, cache->swap, id, size), NULL);
        }
    }
    return hits;
}

static void entries_fill_the_budget_and_no_more(void **state) {
    (void)state;
    const size_t sizes[] = {0, VALUE_SIZE, 10000};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        kw_cache *cache = NULL;
        size_t before = allocator_live_bytes();
        assert_ok(open_sized(&cache, BUDGET, NULL), NULL);
        for (int id = 0; id < 3 * BUDGET / (int)(sizes[i] + 64); id++) {
            look_up(cache, id, 1, sizes[i]);
            assert_true(allocator_live_bytes() - before <= BUDGET);
        }
        assert_true(allocator_live_bytes() - before > BUDGET * 2 / 3);
        kw_cache_close(cache);
        assert_int_equal(allocator_live_bytes(), before);
    }
}

static void a_scan_does_not_flush_popular_keys(void **state) {
    const int popular = ROOM_FOR_ABOUT / 2;
    look_up(*state, 0, popular, VALUE_SIZE);
    look_up(*state, 0, popular, VALUE_SIZE);
    for (int pass = 0; pass < 2; pass++) {
        look_up(*state, popular, 8 * ROOM_FOR_ABOUT, VALUE_SIZE);
    }
    assert_int_equal(look_up(*state, 0, popular, VALUE_SIZE), popular);
}

static void a_new_working_set_displaces_the_old(void **state) {
    const int size = ROOM_FOR_ABOUT * 3 / 4;
    int hits = 0;
    for (int first = 0; first < 3 * size; first += size) {
        for (int pass = 0; pass < 16; pass++) {
            hits = look_up(*state, first, size, VALUE_SIZE);
        }
        assert_true(hits > size * 9 / 10);
    }
}

static void an_updated_popular_key_stays_popular(void **state) {
    look_up(*state, 0, 1, VALUE_SIZE);
    look_up(*state, 0, 1, VALUE_SIZE);
    look_up(*state, 1, 2 * ROOM_FOR_ABOUT, VALUE_SIZE);
    assert_ok(store(*state, ((kw_cache *)*state)->remove, 0, 0), NULL);
    assert_int_equal(look_up(*state, 0, 1, VALUE_SIZE), 0);
    look_up(*state, 10 * ROOM_FOR_ABOUT, 2 * ROOM_FOR_ABOUT, VALUE_SIZE);
    assert_true(holds(*state, 0, VALUE_SIZE));
}

static void one_value_may_take_most_of_the_budget(void **state) {
    (void)state;
    kw_cache *cache = NULL;
    assert_ok(open_sized(&cache, sizeof filler, NULL), NULL);
    look_up(cache, 1, 5000, 1000);
    look_up(cache, 0, 1, sizeof filler * 95 / 100);
    assert_true(holds(cache, 0, sizeof filler * 95 / 100));
    kw_cache_close(cache);
}

static void a_value_over_the_budget_evicts_only_what_it_would_replace(void **state) {
    kw_cache *cache = *state;
    assert_ok(cache_add_text(cache, "other", "value"), NULL);
    assert_ok(cache_add_text(cache, "key", "lease"), NULL);
    kw_error error;
    cache_call call = cache_call_make(text_bytes("key"), (kw_bytes){filler, BUDGET});
    assert_int_equal(cache->swap(cache->context, &call.request, &error), KW_ERR_INVALID);
    assert_contains(error.message, "max_bytes");
    assert_not_cached(cache, "key");
    assert_cached(cache, "other", "value");
}

static void bad_options_are_refused(void **state) {
    (void)state;
    kw_cache *cache = NULL;
    kw_error error;
    assert_int_equal(open_sized(&cache, 1000, &error), KW_ERR_INVALID);
    assert_contains(error.message, "max_bytes");
    assert_int_equal(open_sized(&cache, SIZE_MAX, &error), KW_ERR_INVALID);
    assert_int_equal(kw_memory_cache_open(&cache, &(kw_memory_options){0}, &error), KW_ERR_INVALID);
    assert_int_equal(kw_memory_cache_open(NULL, NULL, &error), KW_ERR_INVALID);
    assert_null(cache);
}

static atomic_int wrong_answers;

/* Each key's value is its own name, so a reader can tell a torn or misplaced entry. */
static void *churn(void *argument) {
    static atomic_uint seeds;
    kw_cache *cache = argument;
    unsigned seed = ++seeds;
    for (int i = 0; i < 8000; i++) {
        char key[256];
        snprintf(key, sizeof key, "%0200d", rand_r(&seed) % 1000);
        kw_status status = cache_compare(cache, text_bytes(key), text_bytes(key));
        wrong_answers += status != KW_OK && status != KW_ABSENT;
        if (i % 7 == 0) {
            cache_remove_text(cache, key);
        } else if (status == KW_ABSENT) {
            cache_add_text(cache, key, key);
        } else {
            cache_swap_text(cache, key, "", key);
        }
    }
    return NULL;
}

static void readers_are_safe_from_eviction_and_resizing(void **state) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, churn, *state), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(wrong_answers, 0);
}

static atomic_bool is_reading, may_go_on;

static kw_status read_slowly(kw_cache_request *request, const void *value, size_t length) {
    (void)request, (void)value, (void)length;
    is_reading = true;
    while (!may_go_on) {
        usleep(1000);
    }
    return KW_OK;
}

static void *read_first_entry(void *argument) {
    kw_cache *cache = argument;
    kw_cache_request request = {
        .size = sizeof request, .key = text_bytes("first"), .found = read_slowly};
    (void)cache->get(cache->context, &request, NULL);
    return NULL;
}

static void *remove_first_entry(void *argument) {
    cache_remove_text(argument, "first");
    return NULL;
}

static kw_status remove_in_a_child(kw_cache *cache, const char *key) {
    const pid_t child = test_fork();
    if (child == 0) {
        alarm(30);
        _exit(-cache_remove_text(cache, key));
    }
    const int status = test_await_child(child);
    return WIFEXITED(status) ? -WEXITSTATUS(status) : KW_ERR_TIMEOUT;
}

static void a_forked_child_never_waits_for_its_parents_threads(void **state) {
    kw_cache *cache = *state;
    assert_ok(cache_add_text(cache, "first", "value"), NULL);
    pthread_t reader;
    pthread_t writer;
    assert_int_equal(pthread_create(&reader, NULL, read_first_entry, cache), 0);
    assert_eventually(is_reading);
    const kw_status beside_a_reader = remove_in_a_child(cache, "first");
    assert_int_equal(pthread_create(&writer, NULL, remove_first_entry, cache), 0);
    assert_eventually(remove_in_a_child(cache, "second") == KW_ERR_MISUSE);
    may_go_on = true;
    pthread_join(reader, NULL);
    pthread_join(writer, NULL);
    assert_int_equal(beside_a_reader, KW_OK);
}

/* Enough entries that some shards grow. */
static void fill_without_memory(void *context) {
    (void)context;
    kw_cache *cache = NULL;
    kw_status opened = open_sized(&cache, BUDGET, NULL);
    assert_int_equal(opened, cache != NULL ? KW_OK : KW_ERR_MEMORY);
    for (int id = 0; cache != NULL && id < 200; id++) {
        kw_status status = store(cache, id < 190 ? cache->add : cache->swap, id % 190, 0);
        assert_true(status == KW_OK || status == KW_ERR_MEMORY || id >= 190);
        assert_true(status == KW_OK || !holds(cache, id % 190, 0));
    }
    kw_cache_close(cache);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    allocator_sweep(fill_without_memory, NULL);
}

#define small_cache_test(test) cmocka_unit_test_setup_teardown(test, open_small, close_cache)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_fill_the_budget_and_no_more),
        small_cache_test(a_scan_does_not_flush_popular_keys),
        small_cache_test(a_new_working_set_displaces_the_old),
        small_cache_test(an_updated_popular_key_stays_popular),
        cmocka_unit_test(one_value_may_take_most_of_the_budget),
        small_cache_test(a_value_over_the_budget_evicts_only_what_it_would_replace),
        cmocka_unit_test(bad_options_are_refused),
        small_cache_test(readers_are_safe_from_eviction_and_resizing),
        small_cache_test(a_forked_child_never_waits_for_its_parents_threads),
        cmocka_unit_test(every_allocation_may_fail),
    };
    kw_cache *cache = NULL;
    assert_ok(kw_memory_cache_open(&cache, NULL, NULL), NULL);
    int failures = cache_conformance_run("memory conformance", cache);
    kw_cache_close(cache);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
