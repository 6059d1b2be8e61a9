#include "readthrough/reading.h"

kw_status kw_lookup_cached(kw_cache_request *request, const void *value, size_t length) {
    kw_lookup *lookup = (kw_lookup *)request;
    kw_entry_release(lookup->cached);
    lookup->cached = kw_entry_make(0, (kw_bytes){value, length});
    return lookup->cached != NULL ? KW_OK : KW_ERR_MEMORY;
}

void kw_read_cache(kw_batch *batch, size_t count) {
    kw_readthrough *through = batch->through;
    const kw_instant deadline =
        through->setup->cache.in_process ? KW_FOREVER : kw_batch_deadline(batch);
    kw_client_call(&through->client, KW_OP_GET, batch->requests, count, deadline);
    for (size_t i = 0; i < count; i++) {
        kw_lookup *lookup = (kw_lookup *)batch->requests[i];
        if (lookup->request.status == KW_OK && lookup->cached != NULL) {
            lookup->state = kw_validity_judge(&through->validity, lookup->cached, &lookup->header);
        } else {
            lookup->state =
                lookup->request.status == KW_ABSENT ? KW_CACHED_NOTHING : KW_CACHED_UNKNOWN;
        }
    }
}
