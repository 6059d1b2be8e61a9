#include "gate/turns.h"

/* A builder that gets nowhere for this long, or is paused, lets another guard have its turn. */
#define LONGEST_STALL KW_MINUTES(2)

void kw_turns_note_progress(kw_turns *turns) {
    turns->progress_at = kw_clock_now(&turns->setup->clock);
}

static void *run(void *argument) {
    kw_turns *turns = argument;
    const kw_clock *clock = &turns->setup->clock;
    uint64_t scanned = 0;
    kw_instant renew_at = 0;
    kw_lock(&turns->monitor.lock);
    while (!turns->stopping) {
        const kw_instant now = kw_clock_now(clock);
        if (now < renew_at) {
            (void)kw_monitor_wait(&turns->monitor, kw_clock_wake_time(clock, renew_at));
            continue;
        }
        renew_at = now + kw_turn_ttl(turns->setup) / 4;
        if (kw_scanner_progress(turns->scanner) != scanned) {
            scanned = kw_scanner_progress(turns->scanner);
            turns->progress_at = now;
        }
        const bool working =
            !kw_scanner_is_paused(turns->scanner) && now - turns->progress_at < LONGEST_STALL;
        for (size_t i = 0; working && i < KW_MAX_EXCHANGES; i++) {
            if (turns->held[i] != NULL) {
                turns->held[i]->calls->renew(turns->held[i]);
            }
        }
    }
    kw_unlock(&turns->monitor.lock);
    return NULL;
}

kw_status kw_turns_start(kw_turns *turns, const kw_setup *setup, const kw_scanner *scanner,
                         kw_error *error) {
    turns->setup = setup;
    turns->scanner = scanner;
    kw_monitor_init(&turns->monitor);
    return kw_thread_start(&turns->thread, "kw-turns", run, turns, error);
}

void kw_turns_stop(kw_turns *turns) {
    if (turns->thread.running) {
        kw_lock(&turns->monitor.lock);
        turns->stopping = true;
        kw_monitor_notify(&turns->monitor);
        kw_unlock(&turns->monitor.lock);
        kw_thread_join(&turns->thread);
    }
}

kw_status kw_turns_claim(kw_turns *turns, size_t index, kw_exchange *exchange,
                         uint64_t *heartbeat) {
    kw_turns_note_progress(turns);
    const kw_status status = exchange->calls->claim(exchange, heartbeat);
    if (status == KW_OK) {
        kw_lock(&turns->monitor.lock);
        turns->held[index] = exchange;
        kw_unlock(&turns->monitor.lock);
    }
    return status;
}

void kw_turns_release(kw_turns *turns, size_t index) {
    kw_lock(&turns->monitor.lock);
    kw_exchange *exchange = turns->held[index];
    turns->held[index] = NULL;
    kw_unlock(&turns->monitor.lock);
    if (exchange != NULL) {
        exchange->calls->release(exchange);
    }
}
