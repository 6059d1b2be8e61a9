/* share_filter: one guard scans, and the others adopt its filter. The exchanges are tried from the
 * nearest on. A guard that finds nothing usable in one takes the turn there and tries the next, and
 * after the last it scans. It then publishes in each whose turn it took. So with both a file and a
 * cache, one guard for each host fetches the filter, and one of those scans. */
#ifndef KW_GATE_SHARING_H
#define KW_GATE_SHARING_H

#include "gate/follower.h"
#include "gate/scan.h"
#include "gate/turns.h"

typedef struct kw_sharing {
    kw_setup *setup;
    kw_gate *gate;
    kw_follower *follower;
    kw_scanner *scanner;
    const atomic_bool *stopping;
    kw_turns turns;

    /* The rebuilder's thread's own. */
    size_t count;
    kw_exchange exchanges[KW_MAX_EXCHANGES];
    uint64_t tried[KW_MAX_EXCHANGES]; /* the edition that was last fetched or published there */
    uint64_t discards_noticed;
    uint64_t discards_withdrawn;
    kw_instant look_at;
} kw_sharing;

/* `sharing` starts zeroed, and is stopped whether or not this succeeds. Without share_filter it has
 * no exchanges, and only scans. */
kw_status kw_sharing_start(kw_sharing *sharing, kw_setup *setup, kw_gate *gate,
                           kw_follower *follower, kw_scanner *scanner, const atomic_bool *stopping,
                           kw_error *error);
void kw_sharing_stop(kw_sharing *sharing);

/* Puts a new filter to use, and says whether it came from this guard's own scan. KW_CONFLICT if a
 * reset or a stop cut that short. */
kw_status kw_sharing_obtain(kw_sharing *sharing, bool *scanned, kw_error *error);

/* Between rebuilds, and due at the time that the first call gives: withdraws a filter that must not
 * reach another guard, and adopts a newer one if it may. Returns whether it has. */
kw_instant kw_sharing_look_at(const kw_sharing *sharing);
bool kw_sharing_look(kw_sharing *sharing, bool may_adopt);

#endif
