#ifndef KW_READTHROUGH_READING_H
#define KW_READTHROUGH_READING_H

#include "readthrough/batch.h"

/* Gets the entries of the batch's first `count` requests, and sets their lookups' states. */
void kw_read_cache(kw_batch *batch, size_t count);

#endif
