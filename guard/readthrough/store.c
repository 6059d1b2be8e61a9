#include "readthrough/store.h"

#include "base/counters.h"
#include "base/errors.h"
#include "base/hot.h"
#include "base/random.h"

#include <inttypes.h>
#include <stdio.h>

#define PROBE_EVERY KW_SECONDS(1)
/* As many as fit in a cache timeout with plenty to spare. */
#define KEYS_PER_CALL 1024
/* An entry is refreshed in the last tenth of its life. */
#define REFRESH_DIVISOR 10

kw_status kw_store_init(kw_store *store, kw_setup *setup, kw_error *error) {
    store->setup = setup;
    store->prefix_length =
        (size_t)snprintf(store->prefix, sizeof store->prefix, "kw:%s:%" PRIu32 ":", setup->name,
                         setup->options.schema_version);
    kw_monitor_init(&store->upkeep);
    uint64_t era = 0; /* not the setup's seed, as it is written where others can read it */
    const kw_status status = kw_random_seed(&era, error);
    store->era = era;
    store->serials = era;
    return status == KW_OK && kw_store_exists(store)
               ? kw_pending_init(&store->dirty, setup->options.max_dirty_bytes, error)
               : status;
}

void kw_store_destroy(kw_store *store) {
    kw_pending_destroy(&store->dirty);
}

void kw_store_distrust(kw_store *store, kw_duration ago) {
    const kw_setup *setup = store->setup;
    const int64_t floor = kw_clock_wall(&setup->clock) - ago + setup->options.max_clock_skew;
    int64_t old = store->floor;
    while (old < floor && !atomic_compare_exchange_weak(&store->floor, &old, floor)) {
    }
    store->era++;
}

void kw_store_mark_dirty(kw_store *store, kw_key cache_key) {
    if (!kw_pending_mark(&store->dirty, cache_key)) {
        kw_count(store->setup, KW_COUNTER_dirty_overflows, 1);
        kw_store_distrust(store, 0);
    }
}

kw_header kw_store_header(kw_store *store, kw_entry_kind kind) {
    const int64_t now = kw_clock_wall(&store->setup->clock);
    return (kw_header){kind, store->era, store->serials++, now, now};
}

kw_holding kw_store_judge(const kw_store *store, const kw_entry *entry, kw_header *header) {
    if (!kw_header_read((kw_bytes){entry->bytes, entry->length}, header)) {
        return KW_HOLDS_FOREIGN;
    }
    if (header->kind == KW_ENTRY_LEASE) {
        return KW_HOLDS_LEASE;
    }
    if (header->stamp < store->floor && header->era != store->era) {
        return KW_HOLDS_INVALIDATED;
    }
    const kw_guard_options *options = &store->setup->options;
    const kw_duration left =
        header->expires - kw_clock_read(&store->setup->clock, CLOCK_REALTIME_COARSE);
    if (header->kind == KW_ENTRY_NULL_MARKER) {
        return left > 0 && options->null_marker_ttl > 0 ? KW_HOLDS_NULL_MARKER
                                                        : KW_HOLDS_INVALIDATED;
    }
    if (left > 0) {
        return left > (header->expires - header->stamp) / REFRESH_DIVISOR ? KW_HOLDS_VALUE
                                                                          : KW_HOLDS_AGING_VALUE;
    }
    return -left < options->stale_ttl ? KW_HOLDS_EXPIRED_VALUE : KW_HOLDS_INVALIDATED;
}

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
        requests[i]->deadline = deadline;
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

static void note_success(kw_store *store) {
    if (atomic_load_explicit(&store->failures, memory_order_relaxed) == 0) {
        return;
    }
    const bool was_open = atomic_exchange(&store->failures, 0) >= KW_BREAKER_FAILURES;
    kw_lock(&store->upkeep.lock);
    kw_error_reset(&store->error);
    if (was_open) {
        kw_monitor_notify(&store->upkeep);
    } else {
        store->partly_up_until =
            kw_after(kw_clock_now(&store->setup->clock), store->setup->options.cache_timeout);
    }
    kw_unlock(&store->upkeep.lock);
    if (was_open) {
        kw_log(store->setup, KW_TOPIC_BREAKER_CLOSED, "the cache answers again");
    }
}

static __attribute__((cold)) void note_errors(kw_store *store, size_t failed, kw_error *error) {
    (void)kw_callback_failed(error, error->status, "the cache");
    kw_count(store->setup, KW_COUNTER_cache_errors, failed);
    kw_log(store->setup, KW_TOPIC_CACHE_FAILED, "%s", error->message);
}

static __attribute__((cold)) void note_failure(kw_store *store, const kw_error *error) {
    kw_lock(&store->upkeep.lock);
    (void)kw_pass_on(&store->error, error);
    const kw_instant now = kw_clock_now(&store->setup->clock);
    store->probe_at = now + PROBE_EVERY;
    /* With one dead server of several, runs of failures come by chance, many times a second. */
    const bool by_chance =
        store->failures == KW_BREAKER_FAILURES - 1 && now < store->partly_up_until;
    const bool opens = !by_chance && ++store->failures == KW_BREAKER_FAILURES;
    if (opens) { /* woken for nothing, the janitor may repeat a remove that a writer has in hand */
        kw_monitor_notify(&store->upkeep);
    }
    kw_unlock(&store->upkeep.lock);
    if (opens) {
        kw_log(store->setup, KW_TOPIC_BREAKER_OPENED, "doing without the cache: %s",
               error->message);
    }
}

KW_HOT void call(kw_store *store, kw_operation operation, kw_cache_request *const *requests,
                 size_t count, kw_instant deadline, bool may_open_breaker) {
    const kw_setup *setup = store->setup;
    if (setup->cache.in_process) {
        may_open_breaker = false; /* asking it again costs no wait */
    } else {
        const kw_instant now = kw_now();
        const kw_duration granted = kw_min(setup->options.cache_timeout, (deadline - now) / 2);
        /* That a caller is in a great hurry says nothing about the cache. */
        may_open_breaker &= granted >= setup->options.cache_timeout / 10;
        deadline = now + granted;
    }
    kw_error error;
    const size_t failed = ask(setup, operation, requests, count, deadline, &error);
    if (failed > 0) {
        note_errors(store, failed, &error);
    }
    if (failed < count) {
        note_success(store);
    } else if (may_open_breaker) {
        note_failure(store, &error);
    }
}

KW_HOT void call_unless_open(kw_store *store, kw_operation operation,
                             kw_cache_request *const *requests, size_t count, kw_instant deadline,
                             bool may_open_breaker) {
    size_t done = 0;
    while (done < count && !kw_store_breaker_is_open(store) &&
           (store->setup->cache.in_process || kw_now() < deadline)) {
        const size_t part = count - done < KEYS_PER_CALL ? count - done : KEYS_PER_CALL;
        call(store, operation, requests + done, part, deadline, may_open_breaker);
        done += part;
    }
    for (; done < count; done++) {
        requests[done]->status = KW_ERR_IO;
    }
}

void kw_store_call(kw_store *store, kw_operation operation, kw_cache_request *const *requests,
                   size_t count, kw_instant deadline) {
    if (operation == KW_OP_GET && count == 1) { /* a copy compiled for the commonest call */
        call_unless_open(store, KW_OP_GET, requests, 1, deadline, true);
    } else {
        call_unless_open(store, operation, requests, count, deadline, true);
    }
}

size_t kw_store_clean(kw_store *store, const kw_key_batch *parcel, kw_instant deadline,
                      bool in_background) {
    kw_cache_request requests[KW_KEY_BATCH_KEYS];
    kw_cache_request *pointers[KW_KEY_BATCH_KEYS];
    for (size_t i = 0; i < parcel->count; i++) {
        requests[i] = (kw_cache_request){.size = sizeof *requests, .key = parcel->keys[i]};
        pointers[i] = &requests[i];
    }
    /* Retries for one dead server of several must not open the breaker on the others. */
    call_unless_open(store, KW_OP_REMOVE, pointers, parcel->count, deadline, !in_background);
    size_t cleaned = 0;
    for (size_t i = 0; i < parcel->count; i++) {
        if (requests[i].status == KW_OK) {
            kw_pending_settle(&store->dirty, parcel, i);
            cleaned++;
        }
    }
    return cleaned;
}

static kw_status ignore_entry(kw_cache_request *request, const void *value, size_t length) {
    (void)request;
    (void)value;
    (void)length;
    return KW_OK;
}

void kw_store_probe(kw_store *store) {
    /* A new key each time, so that one dead server of several does not get every probe. */
    char key[KW_PREFIX_BYTES];
    const int length = snprintf(key, sizeof key, "kw:probe-%" PRIx64, (uint64_t)store->serials++);
    kw_cache_request request = {
        .size = sizeof request, .key = {key, (size_t)length}, .found = ignore_entry};
    kw_cache_request *const pointer = &request;
    call(store, KW_OP_GET, &pointer, 1, KW_FOREVER, true);
}

void kw_store_report(kw_store *store, kw_stats *stats) {
    stats->dirty_keys = kw_pending_count(&store->dirty);
    stats->breaker_open = kw_store_breaker_is_open(store);
    kw_lock(&store->upkeep.lock);
    memcpy(stats->cache_error, store->error.message, sizeof stats->cache_error);
    kw_unlock(&store->upkeep.lock);
}
