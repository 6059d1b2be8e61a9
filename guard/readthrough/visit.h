/* One call's way through the read-through. A single lookup is a batch of one. */
#ifndef KW_READTHROUGH_VISIT_H
#define KW_READTHROUGH_VISIT_H

#include "readthrough/readthrough.h"

typedef enum kw_stage {
    KW_STAGE_ASKING, /* the cache, and then for a flight */
    KW_STAGE_LEADING,
    KW_STAGE_JOINED,
    KW_STAGE_ANSWERED
} kw_stage;

typedef struct kw_lookup {
    kw_cache_request request; /* first, so that the callback finds the rest */
    uint64_t hash;            /* of the canonical key; the request has the cache key */
    kw_verdict verdict;
    kw_result *result;
    kw_stage stage;

    kw_holding holding;
    kw_entry *cached; /* owned: what the cache held, if anything */

    /* Set on boarding and while leading. */
    kw_flight *flight;
    bool leased;  /* the cache holds a lease of ours */
    bool claimed; /* `claim` is the header of the entry that the load's result may replace */
    uint8_t claim[KW_HEADER_BYTES];
    uint8_t marker[KW_HEADER_BYTES];
    kw_header header; /* for the result */
    kw_loading loading;
} kw_lookup;

typedef struct kw_visit {
    kw_readthrough *through;
    kw_call call;
    bool trusted;
    kw_instant deadline; /* 0 until something may block: see kw_visit_deadline */
    kw_lookup *lookups;
    size_t count;
    kw_cache_request **requests; /* room for `count` of each */
    kw_load **loads;
    kw_status status; /* the first that is neither found nor absent, described in `error` */
    kw_error *error;
} kw_visit;

/* Answers every lookup. */
void kw_visit_run(kw_visit *visit);

/* The `found` of a lookup's request. */
kw_status kw_lookup_cached(kw_cache_request *request, const void *value, size_t length);

/* `room` has KW_PREFIX_BYTES more than the key, and lasts as long as the lookup. */
static inline void kw_lookup_init(kw_lookup *lookup, const kw_store *store, kw_key key, char *room,
                                  kw_verdict verdict, kw_result *result) {
    /* Field by field, since gcc would clear the whole with a slow string instruction. A chained
     * assignment would read back what was just stored, and stall. */
    lookup->request.size = sizeof lookup->request;
    lookup->request.key = kw_store_key(store, key, room).bytes;
    lookup->request.value = (kw_bytes){NULL, 0};
    lookup->request.expected = (kw_bytes){NULL, 0};
    lookup->request.ttl = 0;
    lookup->request.found = kw_lookup_cached;
    lookup->hash = key.hash;
    lookup->verdict = verdict;
    lookup->result = result;
    lookup->stage = KW_STAGE_ASKING;
    lookup->holding = KW_HOLDS_UNKNOWN;
    lookup->cached = NULL;
}

static inline kw_key kw_lookup_cache_key(const kw_lookup *lookup) {
    return (kw_key){lookup->request.key, lookup->hash};
}

/* The canonical key: the end of the cache key, and so followed by a NUL. */
static inline kw_key kw_lookup_key(const kw_lookup *lookup, const kw_store *store) {
    const kw_bytes whole = lookup->request.key;
    return (kw_key){
        {(const char *)whole.data + store->prefix_length, whole.length - store->prefix_length},
        lookup->hash};
}

/* A negative timeout has already run out. */
static inline kw_instant kw_deadline_of(const kw_setup *setup, const kw_call *call) {
    return kw_after(kw_now(),
                    kw_max(0, call->timeout != 0 ? call->timeout : setup->options.timeout));
}

/* The clock is read only once the call might wait, since a hit in memory takes less time. */
static inline kw_instant kw_visit_deadline(kw_visit *visit) {
    if (visit->deadline == 0) {
        visit->deadline = kw_deadline_of(visit->through->setup, &visit->call);
    }
    return visit->deadline;
}

/* Puts the lookup's request at `index` of the visit's requests. */
static inline kw_cache_request *kw_visit_request(kw_visit *visit, size_t index, kw_lookup *lookup) {
    visit->requests[index] = &lookup->request;
    return &lookup->request;
}

/* Gets the entries of the first `count` requests, and sets what their lookups hold. */
void kw_visit_read_cache(kw_visit *visit, size_t count);

/* Answers from what the lookup holds, if that is a hit. */
bool kw_visit_answer_if_hit(kw_visit *visit, kw_lookup *lookup);

/* Answers with the outcome of a load, taking over `entry`; or, if that is no answer, with what the
 * cache held, if that will do. */
void kw_visit_answer_loaded(kw_visit *visit, kw_lookup *lookup, kw_status status, kw_entry *entry,
                            const kw_error *error);

void kw_visit_answer_absent(kw_visit *visit, kw_lookup *lookup, kw_layer layer);

/* Takes every lookup that leads a flight to its landing and its answer. */
void kw_visit_lead(kw_visit *visit);

#endif
