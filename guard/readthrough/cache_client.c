#include "readthrough/cache_client.h"

#include "base/counters.h"
#include "base/errors.h"
#include "base/hot.h"

#include <inttypes.h>
#include <stdio.h>

/* As many as fit in a cache timeout with plenty to spare. */
#define KEYS_PER_CALL 1024
#define MIB ((size_t)1 << 20)
/* Larger stores go in several calls, between which other callers get their turn. */
#define BYTES_PER_STORE (4 * MIB)

static bool is_answer(kw_operation operation, kw_status status) {
    return status == KW_OK || (status == KW_ABSENT && operation == KW_OP_GET) ||
           (status == KW_CONFLICT && (operation == KW_OP_ADD || operation == KW_OP_SWAP));
}

/* Returns how many of the requests failed; `error` then describes one of them. */
KW_HOT size_t ask(const kw_setup *setup, kw_operation operation, kw_cache_request *const *requests,
                  size_t count, kw_instant deadline, kw_error *error) {
    const kw_cache *cache = &setup->cache;
    kw_cache_fn *const one[] = {cache->get, cache->add, cache->swap, cache->remove};
    kw_cache_many_fn *const many[] = {cache->get_many, cache->add_many, cache->swap_many,
                                      cache->remove_many};
    kw_error_reset(error);
    for (size_t i = 0; i < count; i++) {
        requests[i]->size = kw_setup_request_size(setup);
        requests[i]->deadline = deadline;
        requests[i]->unsent = false;
        requests[i]->status = KW_ERR_TIMEOUT;
    }
    if (count > 1 && many[operation] != NULL) {
        (void)many[operation](cache->context, requests, count, error);
    } else {
        for (size_t i = 0; i < count && (i == 0 || cache->in_process || kw_now() < deadline); i++) {
            requests[i]->status = one[operation](cache->context, requests[i], error);
        }
    }
    size_t failed = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_answer(operation, requests[i]->status)) {
            requests[i]->status = requests[i]->status < 0 ? requests[i]->status : KW_ERR_IO;
            error->status = requests[i]->status;
            failed++;
        }
    }
    kw_count(setup, KW_COUNTER_cache_calls, count);
    return failed;
}

/* Time spent waiting behind other requests is not the server's fault. */
static bool none_was_sent(kw_cache_request *const *requests, size_t count) {
    size_t unsent = 0;
    while (unsent < count && requests[unsent]->unsent) {
        unsent++;
    }
    return unsent == count;
}

static kw_duration allowance_for(const kw_setup *setup, size_t bytes) {
    kw_duration allowance = 0;
    return __builtin_mul_overflow(setup->options.cache_timeout, 1 + bytes / MIB, &allowance)
               ? KW_FOREVER
               : allowance;
}

KW_HOT void call(kw_client *client, kw_operation operation, kw_cache_request *const *requests,
                 size_t count, size_t bytes, kw_instant deadline, bool may_open_breaker) {
    kw_setup *setup = client->setup;
    if (setup->cache.in_process) {
        may_open_breaker = false; /* asking it again costs no wait */
    } else {
        const kw_instant now = kw_now();
        const kw_duration granted = kw_min(allowance_for(setup, bytes), (deadline - now) / 2);
        /* That a caller is in a great hurry says nothing about the cache. */
        may_open_breaker &= granted >= setup->options.cache_timeout / 10;
        deadline = now + granted;
    }
    kw_error error;
    const size_t failed = ask(setup, operation, requests, count, deadline, &error);
    if (failed > 0) {
        (void)kw_callback_failed(&error, error.status, "the cache");
        kw_count(setup, KW_COUNTER_cache_errors, failed);
        kw_log(setup, KW_TOPIC_CACHE_FAILED, "%s", error.message);
    }
    if (failed < count) {
        kw_breaker_note_success(client->breaker);
    } else if (may_open_breaker && !none_was_sent(requests, count)) {
        kw_breaker_note_failure(client->breaker, &error);
    }
}

/* How many of the requests go into one call, and about how many bytes that moves. */
KW_HOT size_t measure_call(const kw_client *client, kw_operation operation,
                           kw_cache_request *const *requests, size_t count, size_t *bytes) {
    const size_t most = count < KEYS_PER_CALL ? count : KEYS_PER_CALL;
    *bytes = operation == KW_OP_GET
                 ? most * atomic_load_explicit(&client->largest_entry, memory_order_relaxed)
                 : 0;
    if (operation != KW_OP_SWAP) {
        return most;
    }
    size_t taken = 0;
    while (taken < most && *bytes < BYTES_PER_STORE) {
        *bytes += requests[taken++]->value.length;
    }
    return taken;
}

KW_HOT void call_unless_open(kw_client *client, kw_operation operation,
                             kw_cache_request *const *requests, size_t count, kw_instant deadline,
                             bool may_open_breaker) {
    size_t done = 0;
    while (done < count && !kw_breaker_is_open(client->breaker) &&
           (client->setup->cache.in_process || kw_now() < deadline)) {
        size_t bytes = 0;
        const size_t part = measure_call(client, operation, requests + done, count - done, &bytes);
        call(client, operation, requests + done, part, bytes, deadline, may_open_breaker);
        done += part;
    }
    for (; done < count; done++) {
        requests[done]->status = KW_ERR_IO;
    }
}

void kw_client_call(kw_client *client, kw_operation operation, kw_cache_request *const *requests,
                    size_t count, kw_instant deadline) {
    if (operation == KW_OP_GET && count == 1) { /* a copy compiled for the commonest call */
        call_unless_open(client, KW_OP_GET, requests, 1, deadline, true);
    } else {
        call_unless_open(client, operation, requests, count, deadline, true);
    }
}

void kw_client_retry_removes(kw_client *client, kw_cache_request *const *requests, size_t count,
                             kw_instant deadline) {
    call_unless_open(client, KW_OP_REMOVE, requests, count, deadline, false);
}

static kw_status ignore_entry(kw_cache_request *request, const void *value, size_t length) {
    (void)request;
    (void)value;
    (void)length;
    return KW_OK;
}

void kw_client_probe(kw_client *client) {
    /* A new key each time, so that one dead server of several does not get every probe. */
    char key[32];
    const int length = snprintf(key, sizeof key, "kw:probe-%" PRIx64, (uint64_t)kw_now());
    kw_cache_request request = {
        .size = sizeof request, .key = {key, (size_t)length}, .found = ignore_entry};
    kw_cache_request *const pointer = &request;
    kw_breaker_note_probe(client->breaker);
    call(client, KW_OP_GET, &pointer, 1, 0, KW_FOREVER, true);
}
