/* Asks each layer what it holds for a key, going round everything that stores or counts. */
#include "guard.h"

#include "base/compatibility.h"
#include "gate/misses.h"
#include "gate/spelling.h"

static const char *const words[] = {
    [KW_CACHED_NOTHING] = "empty",
    [KW_CACHED_VALUE] = "value",
    [KW_CACHED_AGING_VALUE] = "value",
    [KW_CACHED_EXPIRED_VALUE] = "expired",
    [KW_CACHED_NULL_MARKER] = "null_marker",
    [KW_CACHED_INVALIDATED] = "invalidated",
    [KW_CACHED_LEASE] = "lease",
    [KW_CACHED_OWN_LEASE] = "lease",
    [KW_CACHED_FOREIGN] = "foreign",
};

static const char *explain_cache(kw_batch *batch, kw_lookup *lookup, kw_explanation *explanation) {
    const kw_setup *setup = batch->through->setup;
    kw_cache_request *request = kw_batch_request(batch, 0, lookup);
    request->deadline = kw_min(batch->deadline, kw_now() + setup->options.cache_timeout);
    kw_error ignored;
    const kw_status status = setup->cache.get(setup->cache.context, request, &ignored);
    const char *word = status == KW_ABSENT ? "empty" : "failed";
    if (status == KW_OK && lookup->cached != NULL) {
        kw_header header;
        const kw_entry_state state =
            kw_validity_judge(&batch->through->validity, lookup->cached, &header);
        word = words[state];
        explanation->cached_length = lookup->cached->length;
        if (state != KW_CACHED_FOREIGN) {
            explanation->cached_length -= KW_HEADER_BYTES;
            explanation->cached_age = kw_clock_wall(&setup->clock) - header.stamp;
        }
    }
    kw_entry_release(lookup->cached);
    return word;
}

static const char *explain_source(kw_batch *batch, kw_bytes key) {
    kw_readthrough *through = batch->through;
    if (kw_limiter_enter(&through->limiter, KW_PRIORITY_NORMAL, batch->deadline, NULL) != KW_OK) {
        return "busy";
    }
    kw_loading loading;
    kw_load *const load = &loading.load;
    kw_error ignored;
    kw_loading_prepare(&loading, through->setup, key, batch->deadline, batch->call.context);
    (void)kw_load_together(through->setup, &load, 1, NULL, &ignored);
    kw_limiter_leave(&through->limiter, KW_PRIORITY_NORMAL);
    kw_entry_release(loading.entry);
    return loading.status == KW_OK ? "found" : loading.status == KW_ABSENT ? "absent" : "failed";
}

static void explain_layers(kw_guard *guard, kw_bytes canonical, const kw_call *how,
                           kw_explanation *explanation) {
    const kw_setup *setup = &guard->setup;
    kw_readthrough *through = &guard->through;
    const kw_key key = kw_key_of(setup, canonical);
    explanation->can_exist = true;
    kw_bytes_copy(explanation->key, canonical);
    explanation->key_length = canonical.length;
    if (kw_gate_has_filter(&guard->gate)) {
        const bool passes = kw_gate_filter_passes(&guard->gate, NULL, canonical);
        explanation->filter = passes ? "passes" : "rejects";
    }
    explanation->remembered_miss = kw_misses_hold(&guard->gate.misses, key);
    explanation->loading = kw_flights_hold(&guard->through.flights, key);
    if (kw_local_exists(&through->local)) {
        kw_entry *entry = NULL;
        explanation->local = words[kw_local_get(&through->local, key, &entry)];
        kw_entry_release(entry);
    }

    char room[KW_CACHE_KEY_BYTES];
    kw_lookup lookup;
    kw_lookup_init(&lookup, through, key, room, KW_VERDICT_UNFILTERED, NULL);
    explanation->dirty = kw_dirty_holds(&through->dirty, kw_lookup_cache_key(&lookup));
    kw_cache_request *request;
    kw_batch batch = {.through = &guard->through,
                      .call = *how,
                      .deadline = kw_deadline_of(setup, how),
                      .requests = &request};
    const bool may_wait = !(how->flags & KW_NOWAIT);
    if (setup->options.cache != NULL && (may_wait || setup->cache.in_process)) {
        explanation->cache = explain_cache(&batch, &lookup, explanation);
    }
    if (setup->source.load != NULL && may_wait) {
        explanation->source = explain_source(&batch, kw_lookup_key(&lookup, through).bytes);
    }
}

/* As in a lookup, only the source is asked about a spelling that is unsure. */
static void explain_unsure(kw_guard *guard, kw_bytes key, const kw_call *how,
                           kw_explanation *explanation) {
    explanation->can_exist = true;
    kw_bytes_copy(explanation->key, key);
    explanation->key_length = key.length;
    kw_batch batch = {
        .through = &guard->through, .call = *how, .deadline = kw_deadline_of(&guard->setup, how)};
    if (guard->setup.source.load != NULL && !(how->flags & KW_NOWAIT)) {
        explanation->source = explain_source(&batch, (kw_bytes){explanation->key, key.length});
    }
}

kw_status kw_explain(kw_guard *guard, const void *key, size_t length, const kw_call *call,
                     kw_explanation *explanation, kw_error *error) {
    kw_call how;
    kw_stats stats = KW_STATS_INIT;
    kw_status status = kw_guard_admit_call(guard, &how, call, error);
    if (status == KW_OK) {
        status = kw_guard_stats(guard, &stats, error);
    }
    char scratch[KW_SCRATCH_BYTES];
    kw_bytes canonical;
    if (status == KW_OK) {
        status = kw_spell_asked(&guard->setup.source, (kw_bytes){key, length}, scratch, &canonical,
                                error);
    }
    if (status < 0) {
        return status;
    }
    kw_explanation all = {
        .filter = "none", .trust = stats.trust, .cache = "none", .source = "none", .local = "none"};
    if (status == KW_OK) {
        explain_layers(guard, canonical, &how, &all);
    } else if (status == KW_WOULD_BLOCK) {
        explain_unsure(guard, (kw_bytes){key, length}, &how, &all);
    }
    return kw_report_copy(explanation, &all, sizeof all, "kw_explanation", error);
}
