/* The turns that this guard holds, and the thread that renews them while it makes progress. A
 * source may be silent for longer than a turn lasts, so the scan cannot do that itself. */
#ifndef KW_GATE_TURNS_H
#define KW_GATE_TURNS_H

#include "gate/exchange.h"
#include "gate/scan.h"

#define KW_MAX_EXCHANGES 2

typedef struct kw_turns {
    const kw_setup *setup;
    const kw_scanner *scanner;
    kw_thread thread;
    _Atomic kw_instant progress_at;

    /* Guards the rest. Only this thread and the rebuilder's take it, and hold it during I/O. */
    kw_monitor monitor;
    bool stopping;
    kw_exchange *held[KW_MAX_EXCHANGES];
} kw_turns;

/* `turns` starts zeroed, and may be stopped without having been started. */
kw_status kw_turns_start(kw_turns *turns, const kw_setup *setup, const kw_scanner *scanner,
                         kw_error *error);
void kw_turns_stop(kw_turns *turns);

/* The exchange's `claim` and `release`. The second does nothing unless the turn is held. */
kw_status kw_turns_claim(kw_turns *turns, size_t index, kw_exchange *exchange, uint64_t *heartbeat);
void kw_turns_release(kw_turns *turns, size_t index);

/* For work other than scanning, which the thread watches for itself. */
void kw_turns_note_progress(kw_turns *turns);

#endif
