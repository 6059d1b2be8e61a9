/* The check that comes free with a rebuild. A suspect is a scanned key that the filter in use
 * lacks. Usually its change is just on its way, and clears it. One that no change names was a
 * hidden row: some write reaches neither the feed nor kw_changed. */
#ifndef KW_GATE_SUSPECTS_H
#define KW_GATE_SUSPECTS_H

#include "base/key.h"

typedef struct kw_suspects {
    const kw_setup *setup;
    kw_duration grace;             /* how long after its commit a write may still be reported */
    _Atomic kw_instant not_before; /* for judging any of them */
    pthread_mutex_t lock;          /* guards `keys`, and is the innermost */
    kw_keyset keys;                /* a node's stamp is when its grace ends */
} kw_suspects;

kw_status kw_suspects_init(kw_suspects *suspects, const kw_setup *setup, kw_error *error);
void kw_suspects_destroy(kw_suspects *suspects);

static inline kw_duration kw_suspects_grace(const kw_suspects *suspects) {
    return suspects->grace;
}

/* These two need the key's stripe lock. Without room, nothing is added. */
void kw_suspects_add(kw_suspects *suspects, kw_key key);
void kw_suspects_clear(kw_suspects *suspects, kw_key key);

/* After a reset, which explains any missing key. */
void kw_suspects_clear_all(kw_suspects *suspects);

/* The feed is not working. Writers may be holding changes back, so their grace starts again. */
void kw_suspects_postpone(kw_suspects *suspects);

/* When the first can be judged, or KW_FOREVER. */
kw_instant kw_suspects_due_at(kw_suspects *suspects);

/* Takes out one that was due at `as_of`, with its bytes copied to `room` of KW_MAX_KEY_BYTES. */
bool kw_suspects_take(kw_suspects *suspects, kw_instant as_of, char *room, kw_key *key);

#endif
