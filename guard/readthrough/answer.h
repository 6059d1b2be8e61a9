/* The ways in which a lookup ends. Each fills its result, counts it and frees what it held. */
#ifndef KW_READTHROUGH_ANSWER_H
#define KW_READTHROUGH_ANSWER_H

#include "base/counters.h"
#include "readthrough/batch.h"

/* With the better of the values that the lookup found in the two tiers. */
void kw_answer_cached(kw_batch *batch, kw_lookup *lookup);
void kw_answer_local(kw_batch *batch, kw_lookup *lookup);

/* Only if what it found in the shared cache is a hit. */
bool kw_answer_if_hit(kw_batch *batch, kw_lookup *lookup);

/* With the outcome of a load, taking over `entry`. If the load failed, a cached value will do. */
void kw_answer_loaded(kw_batch *batch, kw_lookup *lookup, kw_status status, kw_entry *entry,
                      const kw_error *error);

void kw_answer_absent(kw_batch *batch, kw_lookup *lookup, kw_layer layer);
void kw_answer_refused(kw_batch *batch, kw_lookup *lookup, kw_status status, const char *message);

/* The commonest hit, which is spared the setting up of a batch: for a trusted lookup that shadow
 * mode has nothing to say about, a value in the local tier that is not due for a refresh. */
static inline bool kw_answer_hot_key(kw_readthrough *through, kw_key key, kw_result *result) {
    if (!kw_local_exists(&through->local) || kw_sample_is_wanted(&through->hit)) {
        return false;
    }
    kw_entry *entry;
    if (kw_local_get(&through->local, key, &entry) != KW_CACHED_VALUE) {
        kw_entry_release(entry);
        return false;
    }
    kw_count(through->setup, KW_COUNTER_local_hits, 1);
    *result = (kw_result){.value = (const char *)entry->bytes + KW_HEADER_BYTES,
                          .length = entry->length - KW_HEADER_BYTES,
                          .layer = KW_LAYER_LOCAL,
                          .owner_ = entry};
    return true;
}

#endif
