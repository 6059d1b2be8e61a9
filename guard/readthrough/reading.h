/* Reading a batch's entries from the shared cache, and offering leases for those that it lacks. */
#ifndef KW_READTHROUGH_READING_H
#define KW_READTHROUGH_READING_H

#include "readthrough/batch.h"

/* Puts a new lease into the lookup's claim and into its request. */
void kw_prepare_lease(kw_batch *batch, kw_lookup *lookup);

/* Gets the entries of the batch's first `count` requests, and sets their lookups' states. Where
 * there is none, the lookup may come away with a lease. */
void kw_read_cache(kw_batch *batch, size_t count);

#endif
