#include "scripted_server.h"
#include "support/cache_conformance.h"
#include "support/failing_allocator.h"
#include "support/servers.h"

#include <keyweir/memcached.h>

#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { KEYS = 200 };

static test_server *servers[3];
static char large[16 << 20];

static kw_status open_url(kw_cache **cache, const char *url, kw_error *error) {
    kw_memcached_options options = KW_MEMCACHED_OPTIONS_INIT;
    options.url = url;
    return kw_memcached_cache_open(cache, &options, error);
}

/* `which` lists places in `servers`, such as "01". */
static const char *url_of(const char *which) {
    static char url[128];
    int length = snprintf(url, sizeof url, "memcached://");
    for (; *which != '\0'; which++) {
        length += snprintf(url + length, sizeof url - length, "127.0.0.1:%d%s",
                           servers[*which - '0']->port, which[1] != '\0' ? "," : "");
    }
    return url;
}

static kw_cache *open_cache(const char *url) {
    kw_cache *cache = NULL;
    kw_error error;
    assert_ok(open_url(&cache, url, &error), &error);
    return cache;
}

static const char *key_name(int id) {
    static char names[KEYS][16];
    snprintf(names[id], sizeof names[id], "key-%d", id);
    return names[id];
}

/* Two servers, which hold each of the KEYS keys with its own name as value, and nothing else. */
static int fill_two_servers(void **state) {
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        assert_string_equal(converse(servers[i]->port, "flush_all\r\n"), "OK\r\n");
    }
    *state = open_cache(url_of("01"));
    for (int id = 0; id < KEYS; id++) {
        assert_ok(cache_add_text(*state, key_name(id), key_name(id)), NULL);
    }
    return 0;
}

static int close_cache(void **state) {
    kw_cache_close(*state);
    return 0;
}

typedef struct tally {
    int ok;
    int absent;
    int failed;
    kw_error error;
} tally;

static tally send_all_keys(kw_cache *cache, kw_cache_many_fn *many, kw_duration timeout) {
    cache_call calls[KEYS];
    kw_cache_request *requests[KEYS];
    kw_instant deadline = kw_after(kw_now(), timeout);
    for (int id = 0; id < KEYS; id++) {
        calls[id] = cache_call_make(text_bytes(key_name(id)), text_bytes(""));
        requests[id] = &calls[id].request;
        requests[id]->deadline = deadline;
    }
    tally seen = {0};
    kw_status status = many(cache->context, requests, KEYS, &seen.error);
    for (int id = 0; id < KEYS; id++) {
        seen.ok += requests[id]->status == KW_OK;
        seen.absent += requests[id]->status == KW_ABSENT;
        seen.failed += requests[id]->status < 0;
        assert_true(calls[id].found == NULL || strcmp(calls[id].found, key_name(id)) == 0);
        free(calls[id].found);
    }
    assert_int_equal(status<0, seen.failed> 0);
    return seen;
}

static tally get_all_keys(kw_cache *cache) {
    return send_all_keys(cache, cache->get_many, KW_FOREVER);
}

static int keys_found_on(const char *which) {
    kw_cache *cache = open_cache(url_of(which));
    int found = get_all_keys(cache).ok;
    kw_cache_close(cache);
    return found;
}

static void keys_are_placed_by_consistent_hashing(void **state) {
    (void)state;
    assert_in_range(keys_found_on("0"), KEYS / 4, KEYS * 3 / 4);
    assert_int_equal(keys_found_on("0") + keys_found_on("1"), KEYS);
    assert_int_equal(keys_found_on("10"), KEYS);
    /* A third server takes about a third of the keys; modulo placement would move two thirds. */
    assert_in_range(keys_found_on("201"), KEYS * 45 / 100, KEYS * 9 / 10);
}

static void a_dead_server_gives_failures_and_no_misses(void **state) {
    kw_cache *cache = *state;
    int on_survivor = keys_found_on("1");
    test_server_kill(servers[0]);
    int hits = 0;
    for (int id = 0; id < KEYS; id++) {
        cache_call call = cache_call_make(text_bytes(key_name(id)), text_bytes(""));
        /* With much more time, each call would sit out the pause before the next attempt. */
        call.request.deadline = kw_now() + KW_SECONDS(3);
        kw_status status = cache->get(cache->context, &call.request, NULL);
        assert_true(status == KW_OK ? strcmp(call.found, key_name(id)) == 0 : status == KW_ERR_IO);
        free(call.found);
        hits += status == KW_OK;
    }
    assert_int_equal(hits, on_survivor);
    tally seen = get_all_keys(cache);
    assert_int_equal(seen.failed, KEYS - on_survivor);
    assert_contains(seen.error.message, servers[0]->url + strlen("memcached://"));
    assert_int_equal(send_all_keys(cache, cache->remove_many, KW_FOREVER).ok, on_survivor);

    test_server_restart(servers[0]);
    assert_int_equal(get_all_keys(cache).absent, KEYS);
}

static void a_hung_server_is_skipped_until_it_answers_again(void **state) {
    kw_cache *cache = *state;
    int on_survivor = keys_found_on("1");
    test_server_pause(servers[0]);
    int timeouts = 0;
    tally seen;
    do {
        seen = send_all_keys(cache, cache->get_many, KW_MILLISECONDS(50));
        assert_int_equal(seen.absent, 0);
        timeouts += seen.error.status == KW_ERR_TIMEOUT;
    } while (seen.error.status == KW_ERR_TIMEOUT && timeouts < 20);
    assert_contains(seen.error.message, "skipped");
    assert_eventually(send_all_keys(cache, cache->get_many, KW_MILLISECONDS(200)).ok ==
                      on_survivor);

    /* Its late replies reach no later call: send_all_keys checks each value. */
    test_server_resume(servers[0]);
    assert_eventually(get_all_keys(cache).ok == KEYS);
}

static void a_store_to_a_hung_server_ends_by_its_deadline(void **state) {
    (void)state;
    kw_cache *cache = open_cache(url_of("2"));
    test_server_pause(servers[2]);
    cache_call call = cache_call_make(text_bytes("stuck"), (kw_bytes){large, sizeof large});
    call.request.deadline = kw_now() + KW_MILLISECONDS(100);
    kw_status status = cache->add(cache->context, &call.request, NULL);
    kw_cache_close(cache);
    test_server_resume(servers[2]);
    assert_int_equal(status, KW_ERR_TIMEOUT);
    assert_in_range(kw_now() - call.request.deadline, 0, KW_SECONDS(3));
}

static kw_status get_from_script(scripted_server server, kw_duration timeout) {
    scripted_server_start(&server);
    kw_cache *cache = open_cache(server.url);
    cache_call call = cache_call_make(text_bytes("key"), text_bytes(""));
    call.request.deadline = kw_now() + timeout;
    kw_status status = cache->get(cache->context, &call.request, NULL);
    kw_cache_close(cache);
    scripted_server_finish(&server);
    free(call.found);
    return status;
}

/* Left alone, this get would succeed in reading 5,000 bytes, ten seconds late. */
static void a_trickling_reply_does_not_stretch_the_deadline(void **state) {
    (void)state;
    scripted_server server = {.reply = "VALUE key 0 5000 1\r\n", .ending = THEN_TRICKLE};
    kw_instant start = kw_now();
    assert_int_equal(get_from_script(server, KW_MILLISECONDS(500)), KW_ERR_TIMEOUT);
    assert_true(kw_now() - start < KW_SECONDS(5));
}

static void only_a_clean_end_is_a_miss(void **state) {
    (void)state;
    const scripted_server faults[] = {
        {.reply = "SERVER_ERROR busy\r\n"},
        {.reply = "SERVER_ERROR out of memory writing get response\r\n"},
        {.reply = "ERROR\r\n"},
        {.reply = "CLIENT_ERROR unauthenticated\r\n"},
        {.reply = "-ERR unknown command\r\n"},
        {.reply = "OK\r\n"},
        {.reply = "VALUE other 0 1 1\r\nx\r\nEND\r\n"},
        {.reply = "", .ending = THEN_CLOSE},
        {.reply = "", .ending = THEN_RESET},
        {.reply = "VALUE key 0 9 1\r\nhalf", .ending = THEN_CLOSE},
        {.reply = "VALUE key 0 9 1\r\nhalf", .ending = THEN_RESET},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_int_equal(get_from_script(faults[i], KW_SECONDS(30)), KW_ERR_IO);
    }
    assert_int_equal(get_from_script((scripted_server){.reply = "END\r\n"}, KW_SECONDS(30)),
                     KW_ABSENT);
}

static void a_value_too_large_for_the_server_leaves_no_entry(void **state) {
    kw_cache *cache = *state;
    kw_error error;
    cache_call call = cache_call_make(text_bytes(key_name(0)), (kw_bytes){large, 5 << 20});
    assert_int_equal(cache->swap(cache->context, &call.request, &error), KW_ERR_INVALID);
    assert_contains(error.message, "item size limit");
    assert_int_equal(cache->add(cache->context, &call.request, &error), KW_ERR_INVALID);
    assert_not_cached(cache, key_name(0));
    assert_int_equal(get_all_keys(cache).ok, KEYS - 1);
}

static void a_server_without_cas_is_named_and_gets_no_stray_command(void **state) {
    (void)state;
    test_server *server = test_memcached_start((const char *[]){"-C", NULL});
    kw_cache *cache = open_cache(server->url);
    assert_ok(cache_add_text(cache, "bystander", "value"), NULL);
    assert_ok(cache_add_text(cache, "key", "lease"), NULL);
    assert_int_equal(cache_swap_text(cache, "key", "lease", "delete bystander"),
                     KW_ERR_UNSUPPORTED);
    assert_not_cached(cache, "key");
    assert_cached(cache, "bystander", "value");
    kw_cache_close(cache);
    test_server_stop(server);
}

static void a_ttl_of_60_days_is_60_days(void **state) {
    (void)state;
    const long seconds = 60 * 24 * 60 * 60;
    kw_cache *cache = open_cache(url_of("2"));
    cache_call call = cache_call_make(text_bytes("a b"), text_bytes("value"));
    call.request.ttl = KW_SECONDS(seconds);
    assert_ok(cache->add(cache->context, &call.request, NULL), NULL);
    const char *answer = converse(servers[2]->port, "mg a%20b t\r\n");
    assert_contains(answer, " t");
    assert_in_range(strtol(strchr(answer, 't') + 1, NULL, 10), seconds - 60, seconds + 60);
    kw_cache_close(cache);
}

/* The name is that of the empty key, whose XXH3 is well known. */
static void a_hashed_name_never_yields_another_keys_value(void **state) {
    (void)state;
    kw_cache *cache = open_cache(url_of("2"));
    converse(servers[2]->port, "set %%99aa06d3014798d86001c324468d497f 3 0 8\r\nkeyvalue\r\n");
    assert_cached(cache, "", "");
    assert_ok(cache_swap_text(cache, "", "", "mine"), NULL);
    assert_cached(cache, "", "mine");
    kw_cache_close(cache);
}

static void urls_are_checked(void **state) {
    (void)state;
    const char *good[] = {"memcached://cache", "MEMCACHED://cache",
                          "memcached://Cache-1.example:1,b_2:65535/",
                          "memcached://[::1]:11211,[::1]:11212"};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        kw_cache_close(open_cache(good[i]));
    }
    char crowd[2048] = "memcached://h:1";
    for (int port = 2; port <= 100; port++) {
        snprintf(strchr(crowd, '\0'), 16, ",h:%d", port);
    }
    kw_cache_close(open_cache(crowd));
    snprintf(strchr(crowd, '\0'), 16, ",extra");
    const char *bad[][2] = {
        {NULL, "must begin"},
        {"redis://a", "must begin"},
        {"memcached://", "malformed host (server 1)"},
        {"memcached://a,", "malformed host (server 2)"},
        {"memcached://[::1", "no ]"},
        {"memcached://a:", "port"},
        {"memcached://a:0", "port"},
        {"memcached://a:65536", "port"},
        {"memcached://a:99999999999999999999999", "port"},
        {"memcached://a:1 b:2", "port"},
        {"memcached://a/b", "no path"},
        {"memcached://a,A:11211", "twice"},
        {"memcached://user:secret@a", "password"},
        {crowd, "more than 100"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        kw_cache *cache = NULL;
        kw_error error;
        assert_true(open_url(&cache, bad[i][0], &error) < 0);
        assert_null(cache);
        assert_contains(error.message, bad[i][1]);
        assert_null(strstr(error.message, "secret"));
    }
}

static void use_without_memory(void *context) {
    (void)context;
    kw_cache *cache = NULL;
    kw_status status = open_url(&cache, url_of("01"), NULL);
    assert_int_equal(status, cache != NULL ? KW_OK : KW_ERR_MEMORY);
    if (cache == NULL) {
        return;
    }
    char key[300] = "";
    memset(key, 'k', sizeof key - 1);
    status = cache_remove_text(cache, key);
    status = status == KW_OK ? cache_add_text(cache, key, "lease") : status;
    status = status == KW_OK ? cache_swap_text(cache, key, "lease", "value") : status;
    status = status == KW_OK ? cache_compare(cache, text_bytes(key), text_bytes("value")) : status;
    assert_true(status == KW_OK || status == KW_ERR_MEMORY);
    tally seen = send_all_keys(cache, cache->remove_many, KW_FOREVER);
    assert_true(seen.ok == KEYS || seen.error.status == KW_ERR_MEMORY);
    kw_cache_close(cache);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    allocator_sweep(use_without_memory, NULL);
}

#define filled_test(test) cmocka_unit_test_setup_teardown(test, fill_two_servers, close_cache)

int main(void) {
    const struct CMUnitTest tests[] = {
        filled_test(keys_are_placed_by_consistent_hashing),
        filled_test(a_dead_server_gives_failures_and_no_misses),
        filled_test(a_hung_server_is_skipped_until_it_answers_again),
        filled_test(a_value_too_large_for_the_server_leaves_no_entry),
        cmocka_unit_test(a_store_to_a_hung_server_ends_by_its_deadline),
        cmocka_unit_test(a_trickling_reply_does_not_stretch_the_deadline),
        cmocka_unit_test(only_a_clean_end_is_a_miss),
        cmocka_unit_test(a_server_without_cas_is_named_and_gets_no_stray_command),
        cmocka_unit_test(a_ttl_of_60_days_is_60_days),
        cmocka_unit_test(a_hashed_name_never_yields_another_keys_value),
        cmocka_unit_test(urls_are_checked),
        cmocka_unit_test(every_allocation_may_fail),
    };
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        servers[i] = test_memcached_start((const char *[]){"-I", "4m", NULL});
    }
    kw_cache *cache = open_cache(url_of("01"));
    int failures = cache_conformance_run("memcached conformance", cache);
    kw_cache_close(cache);
    failures += cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        test_server_stop(servers[i]);
    }
    return failures;
}
