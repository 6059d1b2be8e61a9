#ifndef KW_BASE_COUNTERS_H
#define KW_BASE_COUNTERS_H

#include "base/setup.h"

static inline void kw_count(const kw_setup *setup, kw_counter counter, uint64_t amount) {
    (void)kw_records_add(&setup->records, kw_records_own(&setup->records), counter, amount);
}

#endif
