/* Ends a call's replies after ever more bytes, until the call succeeds. A reply that was cut must
 * never pass for a whole one. Each try opens an adapter of its own, which has no pause to sit out.
 */
#ifndef TEST_CUT_REPLIES_H
#define TEST_CUT_REPLIES_H

#include "feed_conformance.h"
#include "proxy.h"
#include "source_conformance.h"

/* The table holds the keys 1 to `last`. The first has a long value, so that a cut falls in it.
 * `open` gives NULL if it fails. */
void assert_cuts_hide_no_row(test_proxy *proxy, kw_source *(*open)(void), int64_t last);
/* The keys 1 to `last` have changed since the reader's cursor. */
void assert_cuts_hide_no_change(test_proxy *proxy, kw_feed *(*open)(void), recorded_poll *reader,
                                int64_t last);

#endif
