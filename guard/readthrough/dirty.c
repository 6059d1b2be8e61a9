#include "readthrough/dirty.h"

kw_status kw_dirty_init(kw_dirty *dirty, size_t max_bytes, kw_client *client,
                        const kw_prefix *prefix, kw_monitor *janitor, kw_error *error) {
    dirty->client = client;
    dirty->prefix = prefix;
    dirty->janitor = janitor;
    return kw_pending_init(&dirty->keys, max_bytes, error);
}

void kw_dirty_destroy(kw_dirty *dirty) {
    kw_pending_destroy(&dirty->keys);
}

bool kw_dirty_mark(kw_dirty *dirty, kw_key key) {
    char room[KW_CACHE_KEY_BYTES];
    return kw_pending_mark(&dirty->keys, kw_cache_key(dirty->prefix, key, room));
}

void kw_dirty_remove_later(kw_dirty *dirty, kw_key cache_key) {
    if (kw_pending_mark(&dirty->keys, cache_key)) {
        kw_monitor_wake(dirty->janitor);
    }
}

/* Returns how many of the entries are gone. */
static size_t remove_entries(kw_dirty *dirty, const kw_key_batch *batch, kw_instant deadline,
                             bool is_retry) {
    kw_cache_request requests[KW_KEY_BATCH_KEYS];
    kw_cache_request *pointers[KW_KEY_BATCH_KEYS];
    for (size_t i = 0; i < batch->count; i++) {
        requests[i] = (kw_cache_request){.size = sizeof *requests, .key = batch->keys[i]};
        pointers[i] = &requests[i];
    }
    if (is_retry) {
        kw_client_retry_removes(dirty->client, pointers, batch->count, deadline);
    } else {
        kw_client_call(dirty->client, KW_OP_REMOVE, pointers, batch->count, deadline);
    }
    size_t removed = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (requests[i].status == KW_OK) {
            kw_pending_settle(&dirty->keys, batch, i);
            removed++;
        }
    }
    return removed;
}

void kw_dirty_remove(kw_dirty *dirty, const kw_key *keys, size_t count, kw_instant deadline) {
    for (size_t next = 0; next < count && kw_now() < deadline;) {
        kw_key_batch batch;
        char room[KW_CACHE_KEY_BYTES];
        kw_key_batch_empty(&batch);
        while (
            next < count &&
            kw_pending_take(&dirty->keys, kw_cache_key(dirty->prefix, keys[next], room), &batch)) {
            next++;
        }
        if (remove_entries(dirty, &batch, deadline, false) < batch.count) {
            break;
        }
    }
    if (kw_dirty_count(dirty) > 0) {
        kw_monitor_wake(dirty->janitor);
    }
}

bool kw_dirty_remove_oldest(kw_dirty *dirty, kw_instant deadline) {
    kw_key_batch batch;
    kw_pending_take_oldest(&dirty->keys, &batch);
    return batch.count == 0 || remove_entries(dirty, &batch, deadline, true) > 0;
}
