/* A place where guards leave a filter for each other: the snapshot file, or the cache. It also says
 * whose turn it is to build one. That only saves work: no answer depends on it. */
#ifndef KW_GATE_EXCHANGE_H
#define KW_GATE_EXCHANGE_H

#include "gate/snapshot.h"

/* A turn ends if it is not renewed for this long. A short max_lag asks for a quick recovery, and
 * says that the servers are quick to answer. */
static inline kw_duration kw_turn_ttl(const kw_setup *setup) {
    return 10 * kw_max(KW_MILLISECONDS(100), kw_min(setup->options.max_lag, KW_SECONDS(1)));
}

/* What can be told of the filter on offer without fetching it. */
typedef struct kw_offer {
    uint64_t edition;    /* differs whenever a filter is published; never 0 */
    uint64_t generation; /* kw_generation_id, or 0 if that is not known */
    uint64_t length;
} kw_offer;

typedef struct kw_exchange kw_exchange;

/* Only the rebuilder's thread calls these, except for `renew`, between `claim` and `release`. */
typedef struct kw_exchange_calls {
    const char *name;
    bool maps; /* a filter that is fetched from here shares its memory with other processes */
    /* False if there is none, or if the place cannot be reached. */
    bool (*peek)(kw_exchange *exchange, kw_offer *offer);
    kw_status (*fetch)(kw_exchange *exchange, const kw_offer *offer, kw_loaded_generation *loaded,
                       kw_error *error);
    /* Stores the current filter. KW_BUSY if it is not complete. It sets `edition` to one that this
     * guard need not fetch, or 0. */
    kw_status (*publish)(kw_exchange *exchange, uint64_t *edition, kw_error *error);
    /* Optional: removes the filter on offer, if kw_snapshot_discard does not. */
    bool (*withdraw)(kw_exchange *exchange);

    /* KW_OK if it is now this guard's turn. KW_BUSY if it is another's, with a `heartbeat` that
     * changes whenever that one renews it. A failure if there is no telling. */
    kw_status (*claim)(kw_exchange *exchange, uint64_t *heartbeat);
    void (*renew)(kw_exchange *exchange);
    void (*release)(kw_exchange *exchange);
} kw_exchange_calls;

struct kw_exchange {
    const kw_exchange_calls *calls;
    const kw_setup *setup;
    kw_snapshot *snapshot;
    const atomic_bool *stopping;
    /* While it is this guard's turn. */
    int lock_file;
    uint64_t lease;
};

const kw_exchange_calls *kw_file_exchange(void);
const kw_exchange_calls *kw_cache_exchange(void);

#endif
