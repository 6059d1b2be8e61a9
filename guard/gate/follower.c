#include "gate/follower.h"

#include "gate/snapshot.h"

#define CATCH_UP_PATIENCE KW_SECONDS(1)
#define LONGEST_FLUSH KW_MILLISECONDS(250)

kw_status kw_follower_init(kw_follower *follower, kw_gate *gate, kw_error *error) {
    follower->gate = gate;
    follower->started = gate->setup->options.sole_writer;
    follower->caught_up_as_of = kw_clock_now(&gate->setup->clock);
    kw_monitor_init(&follower->monitor);
    return kw_outbox_init(&follower->outbox, gate->setup, error);
}

void kw_follower_destroy(kw_follower *follower) {
    kw_outbox_destroy(&follower->outbox);
    kw_cursor_clear(&follower->cursor);
    kw_cursor_clear(&follower->saved_cursor);
    kw_cursor_clear(&follower->applied);
}

/* Writes are going unrecorded. The feed need not remember that once it works again, so no cursor
 * from before may reach the next start: it would replay straight across the hole. */
static void note_break(kw_follower *follower) {
    kw_gate *gate = follower->gate;
    if (follower->was_broken) {
        return;
    }
    follower->was_broken = true;
    gate->feed_until = 0;
    kw_lock(&follower->monitor.lock);
    kw_cursor_clear(&follower->applied);
    kw_unlock(&follower->monitor.lock);
    kw_lock(&gate->keep_lock); /* a save that has the old cursor ends first */
    kw_snapshot_discard(gate->setup);
    kw_unlock(&gate->keep_lock);
}

/* Brings a saved filter up to the present on its own cursor. The follower's cursor was set before,
 * so between them they miss nothing; and as the cache is not told, hours of old changes, or a gap
 * among them, cost it nothing. Fails only if the feed turns out to be broken. */
static kw_status catch_up_saved_filter(kw_follower *follower, kw_duration history,
                                       kw_error *error) {
    kw_gate *gate = follower->gate;
    kw_status status;
    kw_polling polling;
    do {
        polling =
            (kw_polling){.gate = gate, .apply = kw_gate_saved_add, .stopping = &follower->stopping};
        status = kw_poll_once(&polling, &follower->saved_cursor, error);
    } while (status == KW_OK && polling.poll.outcome == KW_POLL_MORE && polling.moved &&
             !follower->stopping);
    kw_cursor_clear(&follower->saved_cursor);

    const bool whole =
        status == KW_OK && polling.poll.outcome == KW_POLL_CAUGHT_UP && polling.poll.lag <= history;
    if (!whole && !follower->stopping) {
        kw_count(gate->setup, KW_COUNTER_snapshot_errors, 1);
        kw_log(gate->setup, KW_TOPIC_SNAPSHOT, "scanning instead of using the saved filter: %s",
               status == KW_OK ? "the feed does not reach back to it" : error->message);
    }
    kw_gate_saved_decide(gate, whole ? KW_FILTER_WHOLE : KW_FILTER_DEMOTED);
    if (polling.poll.outcome == KW_POLL_BROKEN) {
        note_break(follower);
        return status;
    }
    return KW_OK;
}

/* How far back a start replays, so that what is in the cache may stay: the longest life that jitter
 * gives a value, and the skew of the clock that stamped it. */
static kw_duration history_wanted(const kw_guard_options *options) {
    return options->value_ttl + options->value_ttl / 10 + 2 * options->max_clock_skew;
}

/* Polls once and acts on the outcome, which is KW_POLL_MORE unless the gate is now up to date. */
static kw_status follow(kw_follower *follower, kw_polling *polling, kw_error *error) {
    kw_gate *gate = follower->gate;
    kw_poll *poll = &polling->poll;
    const bool is_start = follower->cursor.length == 0;
    const kw_duration history = is_start ? history_wanted(&gate->setup->options) : 0;
    poll->history = history;

    const kw_status status = kw_poll_once(polling, &follower->cursor, error);
    if (polling->changes > 0) {
        gate->listener.applied(gate->listener.context);
    }
    if (status != KW_OK) {
        if (poll->outcome == KW_POLL_BROKEN) {
            note_break(follower);
        }
        return status;
    }
    /* The cursor is at the head by now, so the scan that this causes begins after it. */
    if (poll->outcome == KW_POLL_GAP || follower->was_broken) {
        polling->moved |= follower->was_broken;
        follower->was_broken = false;
        gate->feed_until = 0;
        kw_gate_reset(gate);
        kw_cursor_clear(&follower->saved_cursor);
        kw_log(gate->setup, KW_TOPIC_GAP, "the feed has a gap; rebuilding the filter");
        poll->outcome = KW_POLL_MORE;
    } else if (is_start) {
        const kw_duration whole_history = kw_max(0, kw_min(poll->history, history));
        kw_gate_anchor(gate, whole_history);
        if (follower->saved_cursor.length > 0) {
            return catch_up_saved_filter(follower, whole_history, error);
        }
    }
    return KW_OK;
}

/* One round of the thread. Returns when the next one is due. */
static kw_instant go_round(kw_follower *follower, uint64_t number) {
    kw_gate *gate = follower->gate;
    kw_setup *setup = gate->setup;
    kw_outbox_flush(&follower->outbox, kw_min(setup->options.max_lag / 4, LONGEST_FLUSH));

    const kw_instant began = kw_clock_now(&setup->clock);
    kw_polling polling = {.gate = gate, .apply = kw_gate_changed, .stopping = &follower->stopping};
    kw_error error;
    const kw_status status = follow(follower, &polling, &error);
    const bool caught_up = status == KW_OK && polling.poll.outcome == KW_POLL_CAUGHT_UP;
    const kw_instant as_of = began - kw_max(0, kw_min(polling.poll.lag, began));
    if (caught_up) {
        /* After the changes, and from when the poll began: later commits may not be among them. */
        gate->feed_until = kw_max(gate->feed_until, as_of + setup->options.max_lag);
    } else if (status != KW_OK && !follower->stopping) {
        kw_count(setup, KW_COUNTER_feed_errors, 1);
        kw_log(setup, KW_TOPIC_FEED_FAILED, "%s", error.message);
    }

    kw_lock(&follower->monitor.lock);
    if (status == KW_OK) {
        kw_error_reset(&follower->error);
        /* Without memory it stays where it was, which only means replaying more. */
        (void)kw_cursor_set(&follower->applied, kw_cursor_bytes(&follower->cursor));
    } else {
        (void)kw_pass_on(&follower->error, &error);
    }
    if (caught_up) {
        follower->last_caught_up = number;
        follower->caught_up_as_of = as_of;
    }
    kw_monitor_notify(&follower->monitor);
    kw_unlock(&follower->monitor.lock);

    if (!atomic_exchange(&follower->started, true)) {
        kw_monitor_wake(&gate->upkeep);
    }
    return status == KW_OK && !caught_up && polling.moved ? began
                                                          : began + setup->options.poll_every;
}

static void *run(void *argument) {
    kw_follower *follower = argument;
    const kw_clock *clock = &follower->gate->setup->clock;
    kw_instant due = 0;
    kw_lock(&follower->monitor.lock);
    while (!follower->stopping) {
        /* Impatient lookups do not get to hammer a feed that is failing. */
        const bool hurried = follower->poll_wanted && follower->error.status == KW_OK;
        if (!hurried && kw_clock_now(clock) < due) {
            (void)kw_monitor_wait(&follower->monitor, kw_clock_wake_time(clock, due));
            continue;
        }
        follower->poll_wanted = false;
        const uint64_t number = ++follower->polls_begun;
        kw_unlock(&follower->monitor.lock);
        due = go_round(follower, number);
        kw_lock(&follower->monitor.lock);
    }
    kw_unlock(&follower->monitor.lock);
    kw_outbox_flush(&follower->outbox, LONGEST_FLUSH);
    return NULL;
}

kw_status kw_follower_start(kw_follower *follower, kw_error *error) {
    return follower->gate->setup->options.sole_writer
               ? KW_OK
               : kw_thread_start(&follower->thread, "kw-follower", run, follower, error);
}

void kw_follower_interrupt(kw_follower *follower) {
    follower->stopping = true;
    if (follower->thread.running) {
        kw_monitor_wake(&follower->monitor);
    }
}

void kw_follower_stop(kw_follower *follower) {
    kw_follower_interrupt(follower);
    kw_thread_join(&follower->thread);
}

void kw_follower_nudge(kw_follower *follower) {
    kw_lock(&follower->monitor.lock);
    follower->poll_wanted = true;
    kw_monitor_notify(&follower->monitor);
    kw_unlock(&follower->monitor.lock);
}

static kw_status await(kw_follower *follower, kw_instant deadline, bool despite_errors,
                       kw_error *error) {
    const kw_setup *setup = follower->gate->setup;
    if (setup->options.sole_writer) {
        return KW_OK;
    }
    const kw_instant asked = kw_clock_now(&setup->clock);
    kw_status status = KW_OK;
    kw_lock(&follower->monitor.lock);
    const uint64_t under_way = follower->polls_begun;
    follower->poll_wanted = true;
    kw_monitor_notify(&follower->monitor);
    for (bool in_time = true;
         follower->last_caught_up <= under_way || follower->caught_up_as_of < asked;) {
        const bool failing = follower->error.status != KW_OK;
        if (!in_time || follower->stopping || (failing && !despite_errors)) {
            status = kw_fail(error, KW_ERR_TIMEOUT, "the feed did not catch up in time%s%s",
                             failing ? ": " : "", follower->error.message);
            break;
        }
        in_time = kw_monitor_wait(&follower->monitor, deadline);
    }
    kw_unlock(&follower->monitor.lock);
    return status;
}

kw_status kw_follower_await(kw_follower *follower, kw_instant deadline, kw_error *error) {
    return await(follower, deadline, true, error);
}

void kw_follower_try_to_catch_up(kw_follower *follower) {
    (void)await(follower, kw_now() + CATCH_UP_PATIENCE, false, NULL);
}

kw_status kw_follower_position(kw_follower *follower, kw_cursor *cursor) {
    kw_lock(&follower->monitor.lock);
    const kw_status status = kw_cursor_set(cursor, kw_cursor_bytes(&follower->applied));
    kw_unlock(&follower->monitor.lock);
    return status;
}

void kw_follower_report(kw_follower *follower, kw_stats *stats) {
    const kw_setup *setup = follower->gate->setup;
    if (setup->options.sole_writer) {
        return;
    }
    kw_lock(&follower->monitor.lock);
    const kw_instant as_of = follower->caught_up_as_of;
    memcpy(stats->feed_error, follower->error.message, sizeof stats->feed_error);
    kw_unlock(&follower->monitor.lock);
    stats->feed_lag_seconds = kw_in_seconds(kw_clock_now(&setup->clock) - as_of);
    stats->unpublished_changes =
        kw_backlog_count(&follower->outbox.keys) + follower->outbox.owes_everything;
}
