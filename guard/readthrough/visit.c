#include "readthrough/visit.h"

#include "base/counters.h"
#include "base/hot.h"

kw_status kw_lookup_cached(kw_cache_request *request, const void *value, size_t length) {
    kw_lookup *lookup = (kw_lookup *)request;
    kw_entry_release(lookup->cached);
    lookup->cached = kw_entry_make(0, (kw_bytes){value, length});
    return lookup->cached != NULL ? KW_OK : KW_ERR_MEMORY;
}

void kw_visit_read_cache(kw_visit *visit, size_t count) {
    kw_store *store = &visit->through->store;
    const kw_instant deadline =
        store->setup->cache.in_process ? KW_FOREVER : kw_visit_deadline(visit);
    kw_store_call(store, KW_OP_GET, visit->requests, count, deadline);
    for (size_t i = 0; i < count; i++) {
        kw_lookup *lookup = (kw_lookup *)visit->requests[i];
        if (lookup->request.status == KW_OK && lookup->cached != NULL) {
            lookup->holding = kw_store_judge(store, lookup->cached, &lookup->header);
        } else {
            lookup->holding =
                lookup->request.status == KW_ABSENT ? KW_HOLDS_NOTHING : KW_HOLDS_UNKNOWN;
        }
    }
}

/* The result is written in place: building one and copying it stalls a hit for longer than the
 * filter takes. */
KW_HOT kw_result *answer(kw_visit *visit, kw_lookup *lookup, kw_status status, kw_layer layer) {
    if (layer != KW_LAYER_NONE) {
        kw_count(visit->through->setup,
                 layer == KW_LAYER_CACHE      ? KW_COUNTER_cache_hits
                 : layer == KW_LAYER_DATABASE ? KW_COUNTER_database_answers
                                              : KW_COUNTER_remembered_rejections,
                 1);
    }
    lookup->stage = KW_STAGE_ANSWERED;
    kw_entry_release(lookup->cached);
    lookup->cached = NULL;
    *lookup->result = (kw_result){.status = status, .layer = layer};
    return lookup->result;
}

/* Takes over `entry`. */
KW_HOT void answer_found(kw_visit *visit, kw_lookup *lookup, kw_entry *entry, kw_layer layer,
                         bool stale) {
    kw_setup *setup = visit->through->setup;
    if (stale) {
        kw_count(setup, KW_COUNTER_stale_answers, 1);
    }
    if (lookup->verdict == KW_VERDICT_SHADOWED) {
        const kw_bytes key = kw_lookup_key(lookup, &visit->through->store).bytes;
        kw_count(setup, KW_COUNTER_shadow_wrong, 1);
        kw_log(setup, KW_TOPIC_SHADOW_WRONG, "the filter would have hidden the row \"%.200s\"",
               (const char *)key.data);
    }
    kw_result *result = answer(visit, lookup, KW_OK, layer);
    result->value = (const char *)entry->bytes + KW_HEADER_BYTES;
    result->length = entry->length - KW_HEADER_BYTES;
    result->stale = stale;
    result->owner_ = entry;
}

static void answer_cached(kw_visit *visit, kw_lookup *lookup) {
    kw_entry *entry = lookup->cached;
    lookup->cached = NULL;
    answer_found(visit, lookup, entry, KW_LAYER_CACHE,
                 !visit->trusted || lookup->holding == KW_HOLDS_EXPIRED_VALUE);
}

void kw_visit_answer_absent(kw_visit *visit, kw_lookup *lookup, kw_layer layer) {
    (void)answer(visit, lookup, KW_ABSENT, layer);
}

bool kw_visit_answer_if_hit(kw_visit *visit, kw_lookup *lookup) {
    if (lookup->holding == KW_HOLDS_VALUE || lookup->holding == KW_HOLDS_AGING_VALUE) {
        answer_cached(visit, lookup);
    } else if (lookup->holding == KW_HOLDS_NULL_MARKER && visit->trusted) {
        kw_visit_answer_absent(visit, lookup, KW_LAYER_CACHE);
    }
    return lookup->stage == KW_STAGE_ANSWERED;
}

static void refuse(kw_visit *visit, kw_lookup *lookup, kw_status status, const char *message) {
    if (status != KW_WOULD_BLOCK) {
        kw_count(visit->through->setup,
                 status == KW_BUSY ? KW_COUNTER_busy_answers : KW_COUNTER_failed_answers, 1);
    }
    if (visit->status == KW_OK) {
        visit->status = kw_fail(visit->error, status, "%s", message);
    }
    (void)answer(visit, lookup, status, KW_LAYER_NONE);
}

void kw_visit_answer_loaded(kw_visit *visit, kw_lookup *lookup, kw_status status, kw_entry *entry,
                            const kw_error *error) {
    if (status == KW_OK) {
        answer_found(visit, lookup, entry, KW_LAYER_DATABASE, false);
    } else if (status == KW_ABSENT) {
        kw_visit_answer_absent(visit, lookup, KW_LAYER_DATABASE);
    } else if (lookup->holding == KW_HOLDS_AGING_VALUE ||
               lookup->holding == KW_HOLDS_EXPIRED_VALUE) {
        answer_cached(visit, lookup);
    } else {
        refuse(visit, lookup, status, error->message);
    }
}

static bool wants_refresh(const kw_visit *visit, const kw_lookup *lookup) {
    const kw_readthrough *through = visit->through;
    return lookup->holding == KW_HOLDS_AGING_VALUE && !(visit->call.flags & KW_NOWAIT) &&
           kw_clock_now(&through->setup->clock) >= through->refresh_from;
}

/* Returns how many lookups it answered. */
static size_t consult_cache(kw_visit *visit) {
    kw_store *store = &visit->through->store;
    if (!kw_store_exists(store) ||
        ((visit->call.flags & KW_NOWAIT) && !store->setup->cache.in_process)) {
        return 0;
    }
    size_t count = 0;
    for (kw_lookup *lookup = visit->lookups; lookup < visit->lookups + visit->count; lookup++) {
        if (lookup->stage == KW_STAGE_ASKING && lookup->verdict != KW_VERDICT_SUSPECT &&
            !kw_store_is_dirty(store, kw_lookup_cache_key(lookup))) {
            (void)kw_visit_request(visit, count++, lookup);
        }
    }
    kw_visit_read_cache(visit, count);
    size_t hits = 0;
    for (size_t i = 0; i < count; i++) {
        kw_lookup *lookup = (kw_lookup *)visit->requests[i];
        hits += !wants_refresh(visit, lookup) && kw_visit_answer_if_hit(visit, lookup);
    }
    return hits;
}

static void board(kw_visit *visit, kw_lookup *lookup) {
    if (visit->call.flags & KW_NOWAIT) {
        refuse(visit, lookup, KW_WOULD_BLOCK, "the answer needs the cache or the source");
        return;
    }
    if (visit->through->setup->source.load == NULL) {
        refuse(visit, lookup, KW_ERR_UNSUPPORTED, "the source has no load: use kw_check");
        return;
    }
    const kw_passenger passenger = {
        .call = visit,
        .deadline = kw_visit_deadline(visit),
        .trusted = visit->trusted,
        .may_join = lookup->holding != KW_HOLDS_AGING_VALUE,
    };
    const kw_key key = kw_lookup_key(lookup, &visit->through->store);
    switch (kw_flights_board(&visit->through->flights, key, &passenger, &lookup->flight)) {
    case KW_SEAT_LEADER: lookup->stage = KW_STAGE_LEADING; break;
    case KW_SEAT_JOINER: lookup->stage = KW_STAGE_JOINED; break;
    case KW_SEAT_REMEMBERED: kw_visit_answer_absent(visit, lookup, KW_LAYER_REMEMBERED); break;
    case KW_SEAT_TAKEN: answer_cached(visit, lookup); break;
    case KW_SEAT_OWN_LOADER:
        refuse(visit, lookup, KW_ERR_MISUSE, "a loader asked for a key that it is loading");
        break;
    case KW_SEAT_NO_MEMORY: refuse(visit, lookup, KW_ERR_MEMORY, "out of memory for a load"); break;
    }
}

/* False if the lookup has to start over. */
static bool await_landing(kw_visit *visit, kw_lookup *lookup) {
    kw_entry *entry = NULL;
    kw_error error;
    const kw_status status =
        kw_flight_await(&visit->through->flights, lookup->flight, visit->deadline, &entry, &error);
    if (status == KW_START_OVER) {
        lookup->stage = KW_STAGE_ASKING;
        lookup->holding = KW_HOLDS_UNKNOWN;
        return false;
    }
    kw_visit_answer_loaded(visit, lookup, status, entry, &error);
    return true;
}

/* For the lookups that are still asking. Returns how many of them have to start over. */
static __attribute__((noinline)) size_t fly(kw_visit *visit) {
    kw_lookup *const end = visit->lookups + visit->count;
    bool leads = false;
    for (kw_lookup *lookup = visit->lookups; lookup < end; lookup++) {
        if (lookup->stage == KW_STAGE_ASKING) {
            board(visit, lookup);
            leads |= lookup->stage == KW_STAGE_LEADING;
        }
    }
    /* Our own flights land before we wait for any other, so batches cannot deadlock. */
    if (leads) {
        kw_visit_lead(visit);
    }
    size_t unanswered = 0;
    for (kw_lookup *lookup = visit->lookups; lookup < end; lookup++) {
        unanswered += lookup->stage == KW_STAGE_JOINED && !await_landing(visit, lookup);
    }
    return unanswered;
}

/* Flattened, so that a hit makes few calls. */
__attribute__((flatten)) void kw_visit_run(kw_visit *visit) {
    for (size_t asking = visit->count; asking > 0 && consult_cache(visit) < asking;) {
        asking = fly(visit);
    }
}
