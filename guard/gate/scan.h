/* One rebuild: size the next filter, scan the source into it, swap. */
#ifndef KW_GATE_SCAN_H
#define KW_GATE_SCAN_H

#include "gate/gate.h"

/* How other threads steer and watch a scan. Changes to the flags wake the gate's `upkeep`. */
typedef struct kw_scan_control {
    atomic_bool stopping;
    atomic_bool paused;
    _Atomic uint64_t scanned;
    _Atomic uint64_t expected;
} kw_scan_control;

/* KW_CONFLICT if a reset or `stopping` cut it short. Unless it succeeds, the filter stays. */
kw_status kw_scan_rebuild(kw_gate *gate, kw_scan_control *control, kw_error *error);

#endif
