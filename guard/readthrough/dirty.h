/* The dirty set: changed keys whose entries are still to be removed from the shared cache. It holds
 * cache keys. A lookup asks it before reading the cache, and stays away from a dirty key's entry.
 */
#ifndef KW_READTHROUGH_DIRTY_H
#define KW_READTHROUGH_DIRTY_H

#include "base/pending.h"
#include "readthrough/cache_client.h"
#include "readthrough/cache_key.h"
#include "readthrough/validity.h"

/* The caller sets the five pointers and zeroes the rest, which leaves it empty. */
typedef struct kw_dirty {
    const kw_setup *setup;
    kw_client *client;
    const kw_prefix *prefix;
    kw_validity *validity;
    kw_monitor *janitor;
    kw_pending keys;
    _Atomic uint32_t
        failed_rounds; /* calls of kw_dirty_remove_oldest in a row that mostly failed */
} kw_dirty;

/* How much of the set is to be free, as a divisor of its size. */
typedef enum kw_room { KW_ROOM_FOR_A_POLL = 2, KW_ROOM_FOR_A_KEY = 8 } kw_room;

/* It is destroyed whether or not this succeeds. */
kw_status kw_dirty_init(kw_dirty *dirty, kw_error *error);
void kw_dirty_destroy(kw_dirty *dirty);

static inline size_t kw_dirty_count(const kw_dirty *dirty) {
    return kw_pending_count(&dirty->keys);
}

static inline bool kw_dirty_holds(kw_dirty *dirty, kw_key cache_key) {
    return kw_keyset_may_hold(&dirty->keys.table, cache_key.hash) &&
           kw_pending_holds(&dirty->keys, cache_key);
}

/* Takes a canonical key. If there is no room for it, invalidates every entry instead. */
void kw_dirty_mark(kw_dirty *dirty, kw_key key);

/* Back-pressure, for whoever is about to mark keys and holds no lock: removes entries until the set
 * has that much room. It does not wait for a cache that is failing. */
void kw_dirty_make_room(kw_dirty *dirty, kw_room room, kw_instant deadline);

/* Has the janitor remove an entry that does no harm if it stays. */
void kw_dirty_remove_later(kw_dirty *dirty, kw_key cache_key);

/* Removes the entries of canonical keys that were just marked, and leaves to the janitor whatever
 * is not done by the deadline. */
void kw_dirty_remove(kw_dirty *dirty, const kw_key *keys, size_t count, kw_instant deadline);

/* Removes some of the entries that have waited longest. False if none of them could be removed. */
bool kw_dirty_remove_oldest(kw_dirty *dirty, kw_instant deadline);

#endif
