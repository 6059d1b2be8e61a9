/* Lookups, saves and descriptions while other threads add and remove. */
#include "fixtures.h"

#include <endian.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define WRITERS 2
#define KEYS_EACH 6000U

typedef struct writer {
    pthread_t thread;
    kw_filter *filter;
    bool removes;
    uint64_t first;
    atomic_uint_fast64_t added;
    atomic_bool failed;
    int64_t *now;
} writer;

static void *write_keys(void *argument) {
    writer *self = argument;
    for (uint64_t i = 0; i < KEYS_EACH; i++) {
        const uint64_t key = htole64(self->first + i);
        const uint64_t passing = ~key;
        bool done = kw_filter_add(self->filter, &key, sizeof key, NULL, NULL) == KW_OK;
        if (self->removes) {
            done &= kw_filter_add(self->filter, &passing, sizeof passing, NULL, NULL) == KW_OK &&
                    kw_filter_remove(self->filter, &passing, sizeof passing, NULL) == KW_OK;
        }
        if (i == KEYS_EACH / 2) {
            __atomic_fetch_add(self->now, DAY, __ATOMIC_RELAXED);
        }
        self->failed |= !done;
        atomic_store(&self->added, i + 1);
    }
    return NULL;
}

static void check_a_saved_copy(writer *one) {
    const uint64_t added = atomic_load(&one->added);
    void *data;
    size_t length;
    kw_filter *copy;
    kw_error error;
    assert_ok(kw_filter_save_buffer(one->filter, &data, &length, &error), &error);
    assert_ok(kw_filter_load_buffer(&copy, data, length, &error), &error);
    follow_clock(copy, one->now);
    assert_int_equal(count_held(copy, one->first, one->first + added), added);
    kw_filter_close(copy);
    free(data);
}

static void test_a_finished_add_is_always_seen(void **state) {
    (void)state;
    for_each_kind(kind) {
        const bool grows = kind == KW_FILTER_SCALABLE || kind == KW_FILTER_WINDOWED;
        kw_filter *filter = open_kind(kind, grows ? 1 : WRITERS * KEYS_EACH, 0.001);
        int64_t now = SOME_MIDNIGHT;
        follow_clock(filter, &now);
        writer writers[WRITERS];
        for (size_t i = 0; i < WRITERS; i++) {
            writers[i] = (writer){
                .filter = filter, .removes = can_remove(kind), .first = i * KEYS_EACH, .now = &now};
            assert_int_equal(pthread_create(&writers[i].thread, NULL, write_keys, &writers[i]), 0);
        }
        for (uint64_t step = 0; writers[0].added + writers[1].added < WRITERS * KEYS_EACH; step++) {
            writer *one = &writers[step % WRITERS];
            const uint64_t added = atomic_load(&one->added);
            assert_true(added == 0 || has_key(filter, one->first + added - 1));
            assert_true(added == 0 || has_key(filter, one->first + step % added));
            if (step % 3001 == 0) {
                check_a_saved_copy(one);
                assert_true(describe(filter).current_rate < 0.01);
            }
        }
        for (size_t i = 0; i < WRITERS; i++) {
            pthread_join(writers[i].thread, NULL);
            assert_false(writers[i].failed);
        }
        assert_int_equal(count_held(filter, 0, WRITERS * KEYS_EACH), WRITERS * KEYS_EACH);
        kw_filter_close(filter);
    }
}

static void *add_in_vain(void *argument) {
    writer *self = argument;
    for (uint64_t key = 1000; key < 1200; key++) {
        (void)kw_filter_add(self->filter, &key, sizeof key, NULL, NULL);
        atomic_fetch_add(&self->added, 1);
    }
    return NULL;
}

/* An add to a full filter moves fingerprints about a thousand times, and then moves them back. */
static void test_cuckoo_keys_are_seen_while_they_move(void **state) {
    (void)state;
    writer one = {.filter = open_kind(KW_FILTER_CUCKOO, 20, 1e-6)};
    add_keys(one.filter, 0, 20);
    assert_int_equal(pthread_create(&one.thread, NULL, add_in_vain, &one), 0);
    uint64_t denied = 0;
    while (one.added < 200) {
        denied += 20 - count_held(one.filter, 0, 20);
    }
    pthread_join(one.thread, NULL);
    assert_int_equal(denied, 0);
    kw_filter_close(one.filter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_finished_add_is_always_seen),
        cmocka_unit_test(test_cuckoo_keys_are_seen_while_they_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
