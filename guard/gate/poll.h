/* One call to a feed's poll, with its changes going into the gate. */
#ifndef KW_GATE_POLL_H
#define KW_GATE_POLL_H

#include "gate/gate.h"

typedef struct kw_cursor {
    void *bytes; /* owned; NULL when there is no place in the feed */
    size_t length;
} kw_cursor;

/* Replaces the cursor with a copy of `bytes`. On failure it is left as it was. */
kw_status kw_cursor_set(kw_cursor *cursor, kw_bytes bytes);
void kw_cursor_clear(kw_cursor *cursor);

static inline kw_bytes kw_cursor_bytes(const kw_cursor *cursor) {
    return (kw_bytes){cursor->bytes, cursor->length};
}

typedef struct kw_polling {
    kw_poll poll; /* first, so that the callbacks find the rest */
    kw_gate *gate;
    kw_status (*apply)(kw_gate *gate, kw_bytes key, kw_change change, kw_error *error);
    const atomic_bool *stopping;
    kw_cursor next;
    uint64_t changes;
    bool moved;        /* it delivered changes or a new cursor, so the next poll need not wait */
    kw_status failure; /* of a callback, in case the feed ignores it */
} kw_polling;

/* Polls after `cursor`, and moves it if that succeeds. The caller has set the gate, `apply`,
 * `stopping` and poll.history, and zeroed the rest; the outcome is in `poll`. */
kw_status kw_poll_once(kw_polling *polling, kw_cursor *cursor, kw_error *error);

#endif
