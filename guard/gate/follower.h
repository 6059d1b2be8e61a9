/* The thread that reads the feed, applies its changes and extends the gate's trust. A sole writer
 * has a follower too, with no thread, which is always caught up. */
#ifndef KW_GATE_FOLLOWER_H
#define KW_GATE_FOLLOWER_H

#include "gate/outbox.h"
#include "gate/poll.h"

typedef struct kw_follower {
    kw_gate *gate;
    kw_outbox outbox;
    kw_thread thread;
    atomic_bool stopping;
    /* It has found its place and dealt with any saved filter, or has failed to. Scanning any
     * earlier would be wasted. */
    atomic_bool started;

    /* The thread's own. */
    kw_cursor cursor;
    kw_cursor saved_cursor; /* how far the saved filter has got, until that is decided */
    bool was_broken;

    kw_monitor monitor; /* guards the rest */
    bool poll_wanted;
    uint64_t polls_begun;
    uint64_t last_caught_up; /* the number of that poll */
    kw_instant caught_up_as_of;
    kw_cursor applied; /* every change before it is in the filter, or the filter was demoted */
    kw_error error;    /* of the last poll; its status is KW_OK if that worked */
} kw_follower;

/* `follower` starts zeroed, and is destroyed whether or not this succeeds. */
kw_status kw_follower_init(kw_follower *follower, kw_gate *gate, kw_error *error);
kw_status kw_follower_start(kw_follower *follower, kw_error *error);
void kw_follower_interrupt(kw_follower *follower);
void kw_follower_stop(kw_follower *follower);
void kw_follower_destroy(kw_follower *follower);

/* Waits for a poll that begins after this call, catches up and is applied. */
kw_status kw_follower_await(kw_follower *follower, kw_instant deadline, kw_error *error);

/* The same where it is only desirable: gives up after a short while, or if the feed is failing. */
void kw_follower_try_to_catch_up(kw_follower *follower);

/* Has the thread go round now, to send what is in the outbox. */
void kw_follower_nudge(kw_follower *follower);

/* Copies `applied`. */
kw_status kw_follower_position(kw_follower *follower, kw_cursor *cursor);

void kw_follower_report(kw_follower *follower, kw_stats *stats);

#endif
