#include "cue.h"

#include "support/testing.h"

#include <stdbool.h>
#include <unistd.h>

enum { IDLE, ARMED, HOLDING, RELEASED };

static bool move(cue *point, int from, int to) {
    return atomic_compare_exchange_strong(&point->state, &from, to);
}

void cue_arm(cue *point) {
    assert_true(move(point, IDLE, ARMED));
}

void cue_await(cue *point) {
    assert_eventually(point->state == HOLDING);
}

void cue_release(cue *point) {
    if (!move(point, ARMED, IDLE) && move(point, HOLDING, RELEASED)) {
        assert_eventually(point->state == IDLE);
    }
}

void cue_pass(cue *point) {
    /* Relaxed, so that an idle cue orders nothing that ThreadSanitizer should see as a race. */
    if (atomic_load_explicit(&point->state, memory_order_relaxed) == ARMED &&
        move(point, ARMED, HOLDING)) {
        while (!move(point, RELEASED, IDLE)) {
            usleep(200);
        }
    }
}
