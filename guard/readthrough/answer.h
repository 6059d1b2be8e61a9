/* The ways in which a lookup ends. Each fills its result, counts it and frees what it held. */
#ifndef KW_READTHROUGH_ANSWER_H
#define KW_READTHROUGH_ANSWER_H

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

#endif
