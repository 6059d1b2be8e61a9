#include "base/backlog.h"

#include "base/bytes.h"

kw_status kw_backlog_init(kw_backlog *backlog, size_t max_bytes, kw_error *error) {
    kw_mutex_init(&backlog->lock);
    return kw_keyset_init(&backlog->table, max_bytes, error);
}

void kw_backlog_destroy(kw_backlog *backlog) {
    kw_keyset_destroy(&backlog->table);
}

bool kw_backlog_mark(kw_backlog *backlog, kw_key key) {
    kw_lock(&backlog->lock);
    kw_node *node = kw_keyset_find(&backlog->table, key);
    if (node == NULL) {
        node = kw_keyset_copy_in(&backlog->table, key);
    }
    if (node != NULL) {
        node->stamp = ++backlog->marks;
    }
    kw_unlock(&backlog->lock);
    return node != NULL;
}

bool kw_backlog_holds(kw_backlog *backlog, kw_key key) {
    kw_lock(&backlog->lock);
    const bool held = kw_keyset_find(&backlog->table, key) != NULL;
    kw_unlock(&backlog->lock);
    return held;
}

static bool pack(kw_parcel *parcel, kw_key key, int64_t mark) {
    if (parcel->count == KW_PARCEL_KEYS || key.bytes.length > KW_PARCEL_BYTES - parcel->used) {
        return false;
    }
    char *copy = parcel->bytes + parcel->used;
    kw_bytes_copy(copy, key.bytes);
    parcel->used += key.bytes.length;
    parcel->keys[parcel->count] = (kw_bytes){copy, key.bytes.length};
    parcel->hashes[parcel->count] = key.hash;
    parcel->marks[parcel->count++] = mark;
    return true;
}

void kw_backlog_pack_oldest(kw_backlog *backlog, kw_parcel *parcel) {
    kw_parcel_empty(parcel);
    kw_lock(&backlog->lock);
    while (parcel->count < kw_backlog_count(backlog)) {
        kw_node *node = kw_keyset_oldest(&backlog->table);
        if (!pack(parcel, node->key, node->stamp)) {
            break;
        }
        kw_keyset_make_newest(&backlog->table, node);
    }
    kw_unlock(&backlog->lock);
}

bool kw_backlog_pack(kw_backlog *backlog, kw_key key, kw_parcel *parcel) {
    kw_lock(&backlog->lock);
    const int64_t mark = backlog->marks;
    kw_unlock(&backlog->lock);
    return pack(parcel, key, mark);
}

void kw_backlog_settle(kw_backlog *backlog, const kw_parcel *parcel, size_t index) {
    const kw_key key = {parcel->keys[index], parcel->hashes[index]};
    kw_lock(&backlog->lock);
    kw_node *node = kw_keyset_find(&backlog->table, key);
    if (node != NULL && node->stamp <= parcel->marks[index]) {
        kw_keyset_delete(&backlog->table, node);
    }
    kw_unlock(&backlog->lock);
}
