#include "gate/rebuilder.h"

#include "base/random.h"
#include "gate/snapshot.h"

#include <inttypes.h>

#define SCHEDULE_JITTER_PERCENT 20
#define FIRST_BACKOFF KW_MILLISECONDS(250)
#define LONGEST_BACKOFF KW_SECONDS(30)
/* Well within the retention of a feed, so that the saved cursor can still be followed. */
#define SAVE_EVERY KW_MINUTES(5)

static kw_instant next_rebuild_at(const kw_rebuilder *rebuilder) {
    const kw_gate *gate = rebuilder->gate;
    const kw_guard_options *options = &gate->setup->options;
    if (rebuilder->control.paused || !rebuilder->follower->started) {
        return KW_FOREVER;
    }
    if (rebuilder->wanted > rebuilder->finished) {
        return 0;
    }
    if (gate->standing != KW_FILTER_WHOLE || rebuilder->error.status != KW_OK) {
        return rebuilder->retry_at;
    }
    kw_duration lifetime = kw_jitter(options->rebuild_every, SCHEDULE_JITTER_PERCENT,
                                     gate->setup->seed + rebuilder->begun);
    if (options->max_filter_age != KW_FOREVER) {
        lifetime = kw_min(lifetime, options->max_filter_age / 2);
    }
    const kw_instant scheduled =
        lifetime == KW_FOREVER ? KW_FOREVER : kw_after(gate->began, lifetime);
    return gate->worn ? kw_min(scheduled, rebuilder->early_at) : scheduled;
}

static kw_status rebuild(kw_rebuilder *rebuilder, kw_error *error) {
    kw_gate *gate = rebuilder->gate;
    kw_setup *setup = gate->setup;
    /* Deletes that are still on their way would put their keys into the next filter. */
    kw_follower_try_to_catch_up(rebuilder->follower);
    const kw_instant began = kw_now();
    const kw_status status = kw_scan_rebuild(gate, &rebuilder->control, error);
    if (status == KW_OK) {
        kw_count(setup, KW_COUNTER_rebuilds, 1);
        kw_log(setup, KW_TOPIC_REBUILT, "built a filter of %" PRIu64 " keys in %.3f s",
               (uint64_t)gate->keys, kw_in_seconds(kw_now() - began));
    } else if (status != KW_CONFLICT) {
        kw_count(setup, KW_COUNTER_rebuild_errors, 1);
        kw_log(setup, KW_TOPIC_REBUILD_FAILED, "the filter was not rebuilt: %s", error->message);
    }
    return status;
}

/* Called, and returns, with the lock held. */
static void take_turn(kw_rebuilder *rebuilder) {
    kw_gate *gate = rebuilder->gate;
    const kw_setup *setup = gate->setup;
    const bool early = gate->worn && rebuilder->wanted <= rebuilder->finished;
    const uint64_t number = ++rebuilder->begun;
    rebuilder->running = true;
    rebuilder->needed = gate->standing != KW_FILTER_WHOLE;
    kw_unlock(&gate->upkeep.lock);
    kw_error error;
    const kw_status status = rebuild(rebuilder, &error);
    kw_lock(&gate->upkeep.lock);
    rebuilder->running = false;
    if (status == KW_CONFLICT) {
        /* A saved filter may have become whole meanwhile, and then no other rebuild follows. */
        rebuilder->needed = false;
        kw_monitor_notify(&gate->upkeep);
        return;
    }

    const kw_instant now = kw_clock_now(&setup->clock);
    if (status == KW_OK) {
        rebuilder->succeeded = number;
        rebuilder->backoff = 0;
        rebuilder->save_at = 0;
        kw_error_reset(&rebuilder->error);
        if (early) {
            rebuilder->early_at = kw_after(now, setup->options.early_rebuild_gap);
        }
    } else {
        rebuilder->backoff = kw_min(kw_max(2 * rebuilder->backoff, FIRST_BACKOFF), LONGEST_BACKOFF);
        (void)kw_pass_on(&rebuilder->error, &error);
    }
    rebuilder->retry_at =
        now + kw_jitter(rebuilder->backoff, SCHEDULE_JITTER_PERCENT, setup->seed + number);
    rebuilder->finished = number;
    kw_monitor_notify(&gate->upkeep);
}

static void *run(void *argument) {
    kw_rebuilder *rebuilder = argument;
    kw_monitor *upkeep = &rebuilder->gate->upkeep;
    const kw_setup *setup = rebuilder->gate->setup;
    kw_lock(&upkeep->lock);
    while (!rebuilder->control.stopping) {
        const kw_instant now = kw_clock_now(&setup->clock);
        const kw_instant rebuild_at = next_rebuild_at(rebuilder);
        const kw_instant save_at = setup->snapshot_path != NULL ? rebuilder->save_at : KW_FOREVER;
        if (save_at <= now) {
            rebuilder->save_at = now + SAVE_EVERY;
            kw_unlock(&upkeep->lock);
            (void)kw_snapshot_save(rebuilder->follower, NULL);
            kw_lock(&upkeep->lock);
        } else if (rebuild_at <= now) {
            take_turn(rebuilder);
        } else {
            const kw_instant until = kw_min(rebuild_at, save_at);
            (void)kw_monitor_wait(upkeep, kw_clock_wake_time(&setup->clock, until));
        }
    }
    kw_unlock(&upkeep->lock);
    return NULL;
}

kw_status kw_rebuilder_start(kw_rebuilder *rebuilder, kw_follower *follower, kw_error *error) {
    const kw_setup *setup = follower->gate->setup;
    rebuilder->gate = follower->gate;
    rebuilder->follower = follower;
    rebuilder->save_at = kw_clock_now(&setup->clock) + SAVE_EVERY;
    rebuilder->early_at = setup->options.early_rebuild_gap == KW_FOREVER ? KW_FOREVER : 0;
    return kw_thread_start(&rebuilder->thread, "kw-rebuilder", run, rebuilder, error);
}

void kw_rebuilder_stop(kw_rebuilder *rebuilder) {
    if (rebuilder->thread.running) {
        rebuilder->control.stopping = true;
        kw_monitor_wake(&rebuilder->gate->upkeep);
        kw_thread_join(&rebuilder->thread);
    }
}

kw_status kw_rebuilder_await_first(kw_rebuilder *rebuilder, kw_error *error) {
    kw_gate *gate = rebuilder->gate;
    kw_lock(&gate->upkeep.lock);
    while (rebuilder->finished == 0 && (rebuilder->needed || gate->standing != KW_FILTER_WHOLE)) {
        (void)kw_monitor_wait(&gate->upkeep, KW_FOREVER);
    }
    const kw_status status = rebuilder->succeeded > 0 || rebuilder->error.status == KW_OK
                                 ? KW_OK
                                 : kw_pass_on(error, &rebuilder->error);
    kw_unlock(&gate->upkeep.lock);
    return status;
}

uint64_t kw_rebuilder_request(kw_rebuilder *rebuilder) {
    kw_monitor *upkeep = &rebuilder->gate->upkeep;
    kw_lock(&upkeep->lock);
    const uint64_t number = rebuilder->begun + 1;
    rebuilder->wanted = number;
    kw_monitor_notify(upkeep);
    kw_unlock(&upkeep->lock);
    return number;
}

kw_status kw_rebuilder_await(kw_rebuilder *rebuilder, uint64_t number, kw_instant deadline,
                             kw_error *error) {
    kw_monitor *upkeep = &rebuilder->gate->upkeep;
    kw_lock(&upkeep->lock);
    while (rebuilder->finished < number && kw_monitor_wait(upkeep, deadline)) {
    }
    kw_status status = KW_OK;
    if (rebuilder->finished < number) {
        status = kw_fail(error, KW_ERR_TIMEOUT, "the rebuild has not ended yet%s",
                         rebuilder->control.paused ? ": rebuilds are paused" : "");
    } else if (rebuilder->succeeded < number) {
        status = kw_pass_on(error, &rebuilder->error);
    }
    kw_unlock(&upkeep->lock);
    return status;
}

void kw_rebuilder_pause(kw_rebuilder *rebuilder, bool paused) {
    rebuilder->control.paused = paused;
    kw_monitor_wake(&rebuilder->gate->upkeep);
}

void kw_rebuilder_report(kw_rebuilder *rebuilder, kw_stats *stats) {
    kw_lock(&rebuilder->gate->upkeep.lock);
    stats->rebuild_running = rebuilder->running;
    memcpy(stats->rebuild_error, rebuilder->error.message, sizeof stats->rebuild_error);
    kw_unlock(&rebuilder->gate->upkeep.lock);
    stats->rebuild_paused = rebuilder->control.paused;
    stats->rebuild_keys_scanned = rebuilder->control.scanned;
    stats->rebuild_keys_expected = rebuilder->control.expected;
}
