/* One load for each key at a time: the first lookup leads it, and later ones wait for its result.
 * A flight is under its key's stripe lock, which makes it atomic against the change step. */
#ifndef KW_READTHROUGH_FLIGHTS_H
#define KW_READTHROUGH_FLIGHTS_H

#include "gate/gate.h"
#include "readthrough/entry.h"

typedef struct kw_flight kw_flight;

typedef struct kw_flights {
    const kw_setup *setup;
    kw_gate *gate;
    kw_keyset attached[KW_STRIPE_COUNT]; /* those that may be joined */
} kw_flights;

typedef enum kw_role {
    KW_ROLE_LEADER,
    KW_ROLE_WAITER,
    KW_ROLE_REMEMBERED, /* a flight has just found no row */
    KW_ROLE_TAKEN,      /* there is a flight, and the caller did not want to join one */
    KW_ROLE_OWN_LOADER, /* the flight's loader is the one asking */
    KW_ROLE_NO_MEMORY
} kw_role;

typedef struct kw_caller {
    const void *call; /* tells a repeat within one call from a loader that asks again */
    kw_instant deadline;
    bool trusted;
    bool may_join;
} kw_caller;

/* A leader's status when it has nothing from the source to share. */
#define KW_START_OVER KW_CONFLICT

/* `flights` starts zeroed, and is destroyed whether or not this succeeds. */
kw_status kw_flights_init(kw_flights *flights, const kw_setup *setup, kw_gate *gate,
                          kw_error *error);
void kw_flights_destroy(kw_flights *flights);

/* These need the key's stripe lock, or all of them. No later lookup joins a detached flight, and
 * it remembers no miss. */
void kw_flights_detach(kw_flights *flights, kw_key key);
void kw_flights_detach_all(kw_flights *flights);

bool kw_flights_hold(kw_flights *flights, kw_key key);

/* A leader must call kw_flight_land, with `key` valid until then; a waiter, kw_flight_await. */
kw_role kw_flights_join_or_start(kw_flights *flights, kw_key key, const kw_caller *caller,
                                 kw_flight **flight);

/* `entry` goes with KW_OK, and `error` with KW_BUSY or a failure. Both stay the caller's. */
void kw_flight_land(kw_flights *flights, kw_flight *flight, kw_status status, kw_entry *entry,
                    const kw_error *error);

/* The leader's outcome, with a reference to its entry; or KW_START_OVER, or a timeout. */
kw_status kw_flight_await(kw_flights *flights, kw_flight *flight, kw_instant deadline,
                          kw_entry **entry, kw_error *error);

#endif
