/* Keys for which some outside work is owed, such as a remove or a publish. A key leaves only
 * through work that began after its latest mark. Thread-safe; its lock is the innermost. */
#ifndef KW_BASE_BACKLOG_H
#define KW_BASE_BACKLOG_H

#include "base/keyset.h"
#include "base/sync.h"

#define KW_PARCEL_KEYS 64
#define KW_PARCEL_BYTES 8192

typedef struct kw_backlog {
    pthread_mutex_t lock;
    kw_keyset table; /* a node's stamp is its latest mark */
    int64_t marks;
} kw_backlog;

/* Copies of some keys, with the marks that they had when the work on them began. */
typedef struct kw_parcel {
    size_t count;
    size_t used;
    kw_bytes keys[KW_PARCEL_KEYS];
    uint64_t hashes[KW_PARCEL_KEYS];
    int64_t marks[KW_PARCEL_KEYS];
    char bytes[KW_PARCEL_BYTES];
} kw_parcel;

kw_status kw_backlog_init(kw_backlog *backlog, size_t max_bytes, kw_error *error);
void kw_backlog_destroy(kw_backlog *backlog);

static inline size_t kw_backlog_count(const kw_backlog *backlog) {
    return atomic_load(&backlog->table.count);
}

/* False if there is no room or no memory for it. */
bool kw_backlog_mark(kw_backlog *backlog, kw_key key);

bool kw_backlog_holds(kw_backlog *backlog, kw_key key);

static inline void kw_parcel_empty(kw_parcel *parcel) {
    parcel->count = 0;
    parcel->used = 0;
}

/* Fills the parcel with the keys that have waited longest, and sends those to the back, so that
 * keys whose work keeps failing do not hold up the rest. */
void kw_backlog_pack_oldest(kw_backlog *backlog, kw_parcel *parcel);

/* Adds this key to the parcel, whether or not it is marked. False if the parcel is full. */
bool kw_backlog_pack(kw_backlog *backlog, kw_key key, kw_parcel *parcel);

/* The work on the parcel's key `index` succeeded. */
void kw_backlog_settle(kw_backlog *backlog, const kw_parcel *parcel, size_t index);

#endif
