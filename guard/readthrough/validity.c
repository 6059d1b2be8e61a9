#include "readthrough/validity.h"

#include "base/random.h"

kw_status kw_validity_init(kw_validity *validity, const kw_setup *setup, kw_error *error) {
    uint64_t epoch = 0; /* not the setup's secret seed, since others can read the entries */
    const kw_status status = kw_random_seed(&epoch, error);
    validity->setup = setup;
    validity->epoch = epoch;
    validity->serials = epoch;
    return status;
}

void kw_validity_invalidate(kw_validity *validity, kw_duration ago) {
    const kw_setup *setup = validity->setup;
    const int64_t from = kw_clock_wall(&setup->clock) - ago + setup->options.max_clock_skew;
    int64_t old = validity->valid_from;
    while (old < from && !atomic_compare_exchange_weak(&validity->valid_from, &old, from)) {
    }
    validity->epoch++;
}

kw_header kw_validity_stamp(kw_validity *validity, kw_entry_kind kind) {
    const int64_t now = kw_clock_wall(&validity->setup->clock);
    return (kw_header){kind, validity->epoch, validity->serials++, now, now};
}

kw_entry_state kw_validity_judge(const kw_validity *validity, const kw_entry *entry,
                                 kw_header *header) {
    if (!kw_header_read((kw_bytes){entry->bytes, entry->length}, header)) {
        return KW_CACHED_FOREIGN;
    }
    if (header->kind == KW_ENTRY_LEASE) {
        return header->epoch == validity->epoch ? KW_CACHED_OWN_LEASE : KW_CACHED_LEASE;
    }
    if (header->stamp < validity->valid_from && header->epoch != validity->epoch) {
        return KW_CACHED_INVALIDATED;
    }
    const kw_setup *setup = validity->setup;
    if (header->kind == KW_ENTRY_NULL_MARKER) {
        return setup->options.null_marker_ttl > 0 && kw_time_left(setup, header) > 0
                   ? KW_CACHED_NULL_MARKER
                   : KW_CACHED_INVALIDATED;
    }
    return kw_state_of_value(setup, header);
}
