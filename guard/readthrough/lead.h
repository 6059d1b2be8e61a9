#ifndef KW_READTHROUGH_LEAD_H
#define KW_READTHROUGH_LEAD_H

#include "readthrough/batch.h"

/* Takes every lookup that leads a flight to its landing and its answer. */
void kw_lead_flights(kw_batch *batch);

#endif
