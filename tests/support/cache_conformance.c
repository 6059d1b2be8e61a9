#include "support/cache_conformance.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LITERAL(text)                                                                              \
    { text, sizeof(text) - 1 }
#define DAYS(count) KW_MINUTES(24 * 60 * (count))

static const kw_bytes nothing = {NULL, 0};

static kw_status keep_copy(kw_cache_request *request, const void *value, size_t length) {
    cache_call *call = (cache_call *)request;
    free(call->found);
    call->found = calloc(1, length + 1);
    call->found_length = length;
    if (call->found == NULL) {
        return KW_ERR_MEMORY;
    }
    if (length > 0) {
        memcpy(call->found, value, length);
    }
    return KW_OK;
}

cache_call cache_call_make(kw_bytes key, kw_bytes value) {
    return (cache_call){.request = {.size = sizeof(kw_cache_request),
                                    .key = key,
                                    .deadline = kw_now() + KW_SECONDS(60),
                                    .value = value,
                                    .ttl = KW_MINUTES(60),
                                    .found = keep_copy}};
}

static kw_status perform(kw_cache *cache, kw_cache_fn *function, kw_bytes key, kw_bytes expected,
                         kw_bytes value) {
    cache_call call = cache_call_make(key, value);
    call.request.expected = expected;
    return function(cache->context, &call.request, NULL);
}

kw_status cache_add_text(kw_cache *cache, const char *key, const char *value) {
    return perform(cache, cache->add, text_bytes(key), nothing, text_bytes(value));
}

kw_status cache_swap_text(kw_cache *cache, const char *key, const char *expected,
                          const char *value) {
    return perform(cache, cache->swap, text_bytes(key), text_bytes(expected), text_bytes(value));
}

kw_status cache_remove_text(kw_cache *cache, const char *key) {
    return perform(cache, cache->remove, text_bytes(key), nothing, nothing);
}

kw_status cache_compare(kw_cache *cache, kw_bytes key, kw_bytes value) {
    cache_call call = cache_call_make(key, nothing);
    kw_status status = cache->get(cache->context, &call.request, NULL);
    bool same = call.found != NULL && call.found_length == value.length &&
                (value.length == 0 || memcmp(call.found, value.data, value.length) == 0);
    free(call.found);
    return status == KW_OK && !same ? KW_CONFLICT : status;
}

/* The cache under test. Each test removes its keys before it uses them. */
static kw_cache *subject;

static void store(kw_bytes key, kw_bytes value, kw_duration ttl) {
    kw_error error;
    cache_call call = cache_call_make(key, value);
    call.request.ttl = ttl;
    assert_ok(subject->remove(subject->context, &call.request, &error), &error);
    assert_ok(subject->add(subject->context, &call.request, &error), &error);
}

static void store_text(const char *key, const char *value) {
    store(text_bytes(key), text_bytes(value), KW_MINUTES(60));
}

static void add_stores_only_when_there_is_no_entry(void **state) {
    (void)state;
    store_text("add", "first");
    assert_int_equal(cache_add_text(subject, "add", "second"), KW_CONFLICT);
    assert_cached(subject, "add", "first");
}

static void remove_succeeds_with_or_without_an_entry(void **state) {
    (void)state;
    store_text("remove", "value");
    assert_ok(cache_remove_text(subject, "remove"), NULL);
    assert_not_cached(subject, "remove");
    assert_ok(cache_remove_text(subject, "remove"), NULL);
}

static void swap_needs_the_entry_to_begin_as_expected(void **state) {
    (void)state;
    store_text("swap", "lease-1 rest");
    const char *others[] = {"lease-2", "ease-1", "LEASE-1", "lease-1 rest and more", "l.ase"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_int_equal(cache_swap_text(subject, "swap", others[i], "wrong"), KW_CONFLICT);
    }
    assert_cached(subject, "swap", "lease-1 rest");
    assert_ok(cache_swap_text(subject, "swap", "lease-1", "value-1"), NULL);
    assert_int_equal(cache_swap_text(subject, "swap", "lease-1", "wrong"), KW_CONFLICT);
    assert_ok(cache_swap_text(subject, "swap", "value-1", "value-2"), NULL);
    assert_cached(subject, "swap", "value-2");
}

static void swap_compares_past_a_nul(void **state) {
    (void)state;
    kw_bytes key = LITERAL("swap-binary");
    kw_bytes entry = LITERAL("\0\xff\r\n1");
    kw_bytes other = LITERAL("\0\xff\r\n2");
    store(key, entry, KW_MINUTES(1));
    assert_int_equal(perform(subject, subject->swap, key, other, other), KW_CONFLICT);
    assert_ok(perform(subject, subject->swap, key, entry, other), NULL);
    assert_ok(cache_compare(subject, key, other), NULL);
}

static void a_remove_revokes_a_lease(void **state) {
    (void)state;
    store_text("revoked", "lease-1");
    assert_ok(cache_remove_text(subject, "revoked"), NULL);
    assert_int_equal(cache_swap_text(subject, "revoked", "lease-1", "old"), KW_CONFLICT);
    assert_int_equal(cache_swap_text(subject, "revoked", "", "old"), KW_CONFLICT);
    assert_not_cached(subject, "revoked");
    assert_ok(cache_add_text(subject, "revoked", "lease-2"), NULL);
    assert_int_equal(cache_swap_text(subject, "revoked", "lease-1", "old"), KW_CONFLICT);
    assert_cached(subject, "revoked", "lease-2");
}

static void an_empty_value_is_a_value(void **state) {
    (void)state;
    store(text_bytes("empty"), nothing, KW_MINUTES(1));
    assert_cached(subject, "empty", "");
    assert_int_equal(cache_add_text(subject, "empty", "more"), KW_CONFLICT);
    assert_int_equal(cache_swap_text(subject, "empty", "x", "more"), KW_CONFLICT);
    assert_ok(perform(subject, subject->swap, text_bytes("empty"), nothing, text_bytes("x")), NULL);
    assert_ok(perform(subject, subject->swap, text_bytes("empty"), text_bytes("x"), nothing), NULL);
    assert_cached(subject, "empty", "");
}

static void odd_keys_each_have_their_own_entry(void **state) {
    (void)state;
    char long_keys[2][1200];
    memset(long_keys, 'k', sizeof long_keys);
    long_keys[1][299] = '!';
    // clang-format off
    const kw_bytes keys[] = {
        LITERAL("a"), LITERAL("A"), LITERAL("b"), LITERAL("a b"), LITERAL("a%20b"), LITERAL("a "),
        LITERAL("a\0"), LITERAL("a\0b"), LITERAL("a\r\ndelete b\r\n"), LITERAL("caf\xc3\xa9"),
        LITERAL("\xff\x7f"), LITERAL("%"), LITERAL("%s"), LITERAL("{a}"), LITERAL("*"), nothing,
        {long_keys[0], 249}, {long_keys[0], 250}, {long_keys[0], 251}, {long_keys[0], 300},
        {long_keys[1], 300}, {long_keys[0], 1200}};
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        store(keys[i], (kw_bytes){&i, sizeof i}, KW_MINUTES(1));
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_ok(perform(subject, subject->swap, keys[i], (kw_bytes){&i, sizeof i}, keys[i]),
                  NULL);
        assert_ok(cache_compare(subject, keys[i], keys[i]), NULL);
        assert_ok(perform(subject, subject->remove, keys[i], nothing, nothing), NULL);
        assert_int_equal(cache_compare(subject, keys[i], nothing), KW_ABSENT);
    }
}

static void a_value_of_2_mib_comes_back_whole(void **state) {
    (void)state;
    static unsigned char bytes[(2 << 20) + 1];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (unsigned char)(i % 251);
    }
    kw_bytes key = LITERAL("large");
    kw_bytes first = {bytes, sizeof bytes - 1};
    kw_bytes second = {bytes + 1, sizeof bytes - 1};
    store(key, first, KW_MINUTES(1));
    assert_ok(cache_compare(subject, key, first), NULL);
    assert_ok(perform(subject, subject->swap, key, (kw_bytes){bytes, 16}, second), NULL);
    assert_ok(cache_compare(subject, key, second), NULL);
}

static void long_ttls_keep_the_entry(void **state) {
    (void)state;
    const kw_duration ttls[] = {DAYS(30), DAYS(30) + 1, DAYS(60), DAYS(36500), KW_FOREVER};
    for (size_t i = 0; i < COUNT_OF(ttls); i++) {
        store(text_bytes("long-ttl"), text_bytes("value"), ttls[i]);
        assert_cached(subject, "long-ttl", "value");
    }
}

static void swap_with_ttl(const char *key, kw_duration ttl) {
    kw_error error;
    cache_call call = cache_call_make(text_bytes(key), text_bytes("value"));
    call.request.expected = text_bytes("lease");
    call.request.ttl = ttl;
    assert_ok(subject->swap(subject->context, &call.request, &error), &error);
}

static void entries_expire_by_their_latest_ttl(void **state) {
    (void)state;
    store_text("lasting", "lease");
    swap_with_ttl("lasting", KW_MINUTES(1));
    store_text("shortened", "lease");
    swap_with_ttl("shortened", KW_MILLISECONDS(20));
    store(text_bytes("instant"), text_bytes("value"), 1);
    store(text_bytes("brief"), text_bytes("value"), KW_MILLISECONDS(20));

    assert_eventually(cache_add_text(subject, "brief", "again") == KW_OK);
    assert_eventually(cache_compare(subject, text_bytes("shortened"), nothing) == KW_ABSENT);
    assert_eventually(cache_compare(subject, text_bytes("instant"), nothing) == KW_ABSENT);
    assert_int_equal(cache_swap_text(subject, "instant", "value", "late"), KW_CONFLICT);
    assert_cached(subject, "lasting", "value");
}

static kw_status refuse_copy(kw_cache_request *request, const void *value, size_t length) {
    (void)request;
    (void)value;
    (void)length;
    return KW_ERR_MEMORY;
}

static void get_returns_what_found_returned(void **state) {
    (void)state;
    store_text("refused", "value");
    store_text("next", "another");
    cache_call call = cache_call_make(text_bytes("refused"), nothing);
    call.request.found = refuse_copy;
    assert_int_equal(subject->get(subject->context, &call.request, NULL), KW_ERR_MEMORY);
    assert_cached(subject, "next", "another");
}

static void a_call_needs_no_deadline(void **state) {
    (void)state;
    store_text("patient", "value");
    cache_call call = cache_call_make(text_bytes("patient"), nothing);
    call.request.deadline = KW_FOREVER;
    assert_ok(subject->remove(subject->context, &call.request, NULL), NULL);
    assert_not_cached(subject, "patient");
}

enum { RACERS = 4, ROUNDS = 100 };

typedef struct race {
    pthread_barrier_t start;
    atomic_int adds[ROUNDS];
    atomic_int swaps[ROUNDS];
    atomic_int failures;
} race;

static void race_key(char key[32], int round) {
    snprintf(key, 32, "race-%d", round);
}

static void tally(race *shared, atomic_int *wins, kw_status status) {
    *wins += status == KW_OK;
    shared->failures += status != KW_OK && status != KW_CONFLICT;
}

static void *run_racer(void *argument) {
    race *shared = argument;
    for (int round = 0; round < ROUNDS; round++) {
        char key[32];
        race_key(key, round);
        pthread_barrier_wait(&shared->start);
        tally(shared, &shared->adds[round], cache_add_text(subject, key, "lease"));
        tally(shared, &shared->swaps[round], cache_swap_text(subject, key, "lease", key));
        shared->failures += cache_compare(subject, text_bytes(key), text_bytes(key)) != KW_OK;
    }
    return NULL;
}

static void one_add_and_one_swap_win_each_race(void **state) {
    (void)state;
    race shared = {0};
    for (int round = 0; round < ROUNDS; round++) {
        char key[32];
        race_key(key, round);
        assert_ok(cache_remove_text(subject, key), NULL);
    }
    pthread_barrier_init(&shared.start, NULL, RACERS);
    pthread_t threads[RACERS];
    for (int i = 0; i < RACERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, run_racer, &shared), 0);
    }
    for (int i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
    }
    pthread_barrier_destroy(&shared.start);
    assert_int_equal(shared.failures, 0);
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(shared.adds[round], 1);
        assert_int_equal(shared.swaps[round], 1);
    }
}

/* Request i is for key i % BATCH_KEYS, so the last few repeat the first. */
enum { BATCH_KEYS = 1200, BATCH_SIZE = BATCH_KEYS + 6 };

static char batch_keys[BATCH_SIZE][24];
static cache_call batch[BATCH_SIZE];

static void prepare_batch(const char *expected, const char *value) {
    kw_instant deadline = cache_call_make(nothing, nothing).request.deadline;
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        snprintf(batch_keys[i], sizeof batch_keys[i], "batch %zu", i % BATCH_KEYS);
        kw_bytes key = text_bytes(batch_keys[i]);
        batch[i] = cache_call_make(key, value != NULL ? text_bytes(value) : key);
        batch[i].request.expected = text_bytes(expected);
        batch[i].request.deadline = deadline;
        batch[i].request.status = KW_ERR_MISUSE;
    }
}

/* Sends every `step`th request, with the single form if there is no batch form. */
static kw_status send_batch(kw_cache_many_fn *many, kw_cache_fn *single, size_t step) {
    kw_cache_request *requests[BATCH_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < BATCH_SIZE; i += step) {
        requests[count++] = &batch[i].request;
    }
    if (many != NULL) {
        return many(subject->context, requests, count, NULL);
    }
    kw_status outcome = KW_OK;
    for (size_t i = 0; i < count; i++) {
        requests[i]->status = single(subject->context, requests[i], NULL);
        outcome = requests[i]->status < 0 ? requests[i]->status : outcome;
    }
    return outcome;
}

/* Leaves "lease" under every third key, and nothing under the others. */
static int lease_every_third_key(void **state) {
    (void)state;
    prepare_batch("", "lease");
    assert_ok(send_batch(subject->remove_many, subject->remove, 1), NULL);
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        assert_ok(batch[i].request.status, NULL);
    }
    assert_ok(send_batch(subject->add_many, subject->add, 3), NULL);
    return 0;
}

/* Of the requests for a key, one wins if `key % 3 == 0` is as `leased` says, and otherwise none. */
static void assert_winners(bool leased) {
    int wins[BATCH_KEYS] = {0};
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        assert_true(batch[i].request.status == KW_OK || batch[i].request.status == KW_CONFLICT);
        wins[i % BATCH_KEYS] += batch[i].request.status == KW_OK;
    }
    for (size_t i = 0; i < BATCH_KEYS; i++) {
        assert_int_equal(wins[i], (i % 3 == 0) == leased);
    }
}

static void assert_found(cache_call *call, const char *value) {
    assert_int_equal(call->request.status, value != NULL ? KW_OK : KW_ABSENT);
    assert_string_equal(call->found != NULL ? call->found : "none", value != NULL ? value : "none");
    free(call->found);
}

static void a_batch_of_adds_fills_only_the_gaps(void **state) {
    (void)state;
    prepare_batch("", NULL);
    assert_ok(send_batch(subject->add_many, subject->add, 1), NULL);
    assert_winners(false);
    prepare_batch("", NULL);
    assert_ok(send_batch(subject->get_many, subject->get, 1), NULL);
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        assert_found(&batch[i], i % 3 == 0 ? "lease" : batch_keys[i]);
    }
}

static void a_batch_of_swaps_replaces_only_the_leases(void **state) {
    (void)state;
    prepare_batch("lease", NULL);
    assert_ok(send_batch(subject->swap_many, subject->swap, 1), NULL);
    assert_winners(true);
    prepare_batch("", NULL);
    assert_ok(send_batch(subject->get_many, subject->get, 1), NULL);
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        assert_found(&batch[i], i % 3 == 0 ? batch_keys[i] : NULL);
    }
}

static void one_failure_in_a_batch_spares_the_rest(void **state) {
    (void)state;
    prepare_batch("", NULL);
    batch[3].request.found = refuse_copy;
    assert_int_equal(send_batch(subject->get_many, subject->get, 1), KW_ERR_MEMORY);
    assert_int_equal(batch[3].request.status, KW_ERR_MEMORY);
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        if (i != 3) {
            assert_found(&batch[i], i % 3 == 0 ? "lease" : NULL);
        }
    }
}

int cache_conformance_run(const char *name, kw_cache *cache) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(add_stores_only_when_there_is_no_entry),
        cmocka_unit_test(remove_succeeds_with_or_without_an_entry),
        cmocka_unit_test(swap_needs_the_entry_to_begin_as_expected),
        cmocka_unit_test(swap_compares_past_a_nul),
        cmocka_unit_test(a_remove_revokes_a_lease),
        cmocka_unit_test(an_empty_value_is_a_value),
        cmocka_unit_test(odd_keys_each_have_their_own_entry),
        cmocka_unit_test(a_value_of_2_mib_comes_back_whole),
        cmocka_unit_test(long_ttls_keep_the_entry),
        cmocka_unit_test(entries_expire_by_their_latest_ttl),
        cmocka_unit_test(get_returns_what_found_returned),
        cmocka_unit_test(a_call_needs_no_deadline),
        cmocka_unit_test(one_add_and_one_swap_win_each_race),
        cmocka_unit_test_setup(a_batch_of_adds_fills_only_the_gaps, lease_every_third_key),
        cmocka_unit_test_setup(a_batch_of_swaps_replaces_only_the_leases, lease_every_third_key),
        cmocka_unit_test_setup(one_failure_in_a_batch_spares_the_rest, lease_every_third_key),
    };
    subject = cache;
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
