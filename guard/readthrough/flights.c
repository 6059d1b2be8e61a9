#include "readthrough/flights.h"

#include "base/errors.h"
#include "gate/misses.h"

/* Only sizes the buckets, since flights are not copied in. */
#define TABLE_BYTES 65536

struct kw_flight {
    kw_node node; /* first; its key is the leader's, and its stamp is when the flight began */
    size_t users;
    bool attached;
    pthread_t leader;
    const void *call;
    kw_instant deadline;

    pthread_cond_t on_landing;
    bool landed;
    kw_status status;
    kw_entry *entry;
    kw_error error;
};

kw_status kw_flights_init(kw_flights *flights, const kw_setup *setup, kw_gate *gate,
                          kw_error *error) {
    flights->setup = setup;
    flights->gate = gate;
    kw_status status = KW_OK;
    for (size_t i = 0; status == KW_OK && i < KW_STRIPE_COUNT; i++) {
        status = kw_keyset_init(&flights->attached[i], TABLE_BYTES, error);
    }
    return status;
}

void kw_flights_destroy(kw_flights *flights) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        kw_keyset_destroy(&flights->attached[i]);
    }
}

static kw_flight *find(kw_flights *flights, kw_key key) {
    return (kw_flight *)kw_keyset_find(&flights->attached[kw_stripe_index(key)], key);
}

static pthread_mutex_t *lock_of(kw_flights *flights, kw_key key) {
    return kw_gate_lock_of(flights->gate, key);
}

static void detach(kw_flights *flights, kw_flight *flight) {
    kw_keyset_unlink(&flights->attached[kw_stripe_index(flight->node.key)], &flight->node);
    flight->attached = false;
}

void kw_flights_detach(kw_flights *flights, kw_key key) {
    kw_flight *flight = find(flights, key);
    if (flight != NULL) {
        detach(flights, flight);
    }
}

void kw_flights_detach_all(kw_flights *flights) {
    for (size_t i = 0; i < KW_STRIPE_COUNT; i++) {
        for (kw_node *node; (node = kw_keyset_oldest(&flights->attached[i])) != NULL;) {
            detach(flights, (kw_flight *)node);
        }
    }
}

bool kw_flights_hold(kw_flights *flights, kw_key key) {
    kw_lock(lock_of(flights, key));
    const bool held = find(flights, key) != NULL;
    kw_unlock(lock_of(flights, key));
    return held;
}

static kw_flight *start(kw_flights *flights, kw_key key, const kw_caller *leader, kw_instant now) {
    kw_flight *flight = calloc(1, sizeof *flight);
    if (flight != NULL) {
        flight->node.key = key;
        flight->node.stamp = now;
        flight->users = 1;
        flight->attached = true;
        flight->leader = pthread_self();
        flight->call = leader->call;
        flight->deadline = leader->deadline;
        kw_cond_init(&flight->on_landing);
        kw_keyset_link(&flights->attached[kw_stripe_index(key)], &flight->node);
    }
    return flight;
}

static kw_role join_or_start(kw_flights *flights, kw_key key, const kw_caller *caller,
                             kw_flight **flight) {
    const kw_setup *setup = flights->setup;
    if (caller->trusted && kw_misses_hold_locked(&flights->gate->misses, key)) {
        return KW_ROLE_REMEMBERED;
    }
    const kw_instant now = kw_clock_now(&setup->clock);
    kw_flight *under_way = find(flights, key);
    if (under_way != NULL) {
        if (!caller->may_join) {
            return KW_ROLE_TAKEN;
        }
        if (pthread_equal(under_way->leader, pthread_self()) && under_way->call != caller->call) {
            return KW_ROLE_OWN_LOADER;
        }
        /* Without trust, a write that the lookup is owed may not have detached an older flight. */
        if (caller->trusted || now - under_way->node.stamp < setup->options.max_lag) {
            under_way->users++;
            *flight = under_way;
            return KW_ROLE_WAITER;
        }
        detach(flights, under_way);
    }
    *flight = start(flights, key, caller, now);
    return *flight != NULL ? KW_ROLE_LEADER : KW_ROLE_NO_MEMORY;
}

kw_role kw_flights_join_or_start(kw_flights *flights, kw_key key, const kw_caller *caller,
                                 kw_flight **flight) {
    kw_lock(lock_of(flights, key));
    const kw_role role = join_or_start(flights, key, caller, flight);
    kw_unlock(lock_of(flights, key));
    return role;
}

/* Gives up the lock as well. */
static void leave(kw_flight *flight, pthread_mutex_t *lock) {
    const bool last = --flight->users == 0;
    kw_unlock(lock);
    if (last) {
        (void)pthread_cond_destroy(&flight->on_landing);
        kw_entry_release(flight->entry);
        free(flight);
    }
}

void kw_flight_land(kw_flights *flights, kw_flight *flight, kw_status status, kw_entry *entry,
                    const kw_error *error) {
    pthread_mutex_t *lock = lock_of(flights, flight->node.key);
    kw_lock(lock);
    if (flight->attached) {
        if (status == KW_ABSENT) {
            kw_misses_remember(&flights->gate->misses, flight->node.key, flight->node.stamp);
        }
        detach(flights, flight);
    }
    if (flight->users > 1) {
        flight->landed = true;
        flight->status = status;
        if (status == KW_OK) {
            flight->entry = kw_entry_share(entry);
        } else if (status == KW_BUSY || status < 0) {
            (void)kw_pass_on(&flight->error, error);
        }
        (void)pthread_cond_broadcast(&flight->on_landing);
    }
    leave(flight, lock);
}

static kw_status outcome_for(const kw_flight *flight, kw_instant deadline, kw_entry **entry,
                             kw_error *error) {
    if (!flight->landed) {
        return kw_fail(error, KW_ERR_TIMEOUT, "another lookup's load of this key took too long");
    }
    if (flight->status == KW_OK) {
        *entry = kw_entry_share(flight->entry);
    }
    if (flight->status != KW_BUSY && flight->status >= 0) {
        return flight->status;
    }
    const bool leader_ran_out = flight->status == KW_ERR_TIMEOUT || kw_now() >= flight->deadline;
    return leader_ran_out && deadline > flight->deadline ? KW_START_OVER
                                                         : kw_pass_on(error, &flight->error);
}

kw_status kw_flight_await(kw_flights *flights, kw_flight *flight, kw_instant deadline,
                          kw_entry **entry, kw_error *error) {
    pthread_mutex_t *lock = lock_of(flights, flight->node.key);
    kw_lock(lock);
    while (!flight->landed && kw_cond_wait(&flight->on_landing, lock, deadline)) {
    }
    const kw_status status = outcome_for(flight, deadline, entry, error);
    leave(flight, lock);
    return status;
}
