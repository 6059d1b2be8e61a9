/* Waiting for a socket. */
#ifndef KW_COMMON_WAIT_H
#define KW_COMMON_WAIT_H

#include <keyweir/base.h>

#include <poll.h>
#include <stdatomic.h>

/* Waits until `fd` has one of poll's `events`, or an error, and returns those that it has. Returns
 * 0 at the deadline, after looking at least once. On a pool's thread every deadline also ends when
 * the pool closes, so connecting and settling should do all their waiting here. */
int kw_wait_ready(int fd, short events, kw_instant deadline);

/* Whether this is a thread of a pool that is closing. */
bool kw_wait_is_cancelled(void);

/* For the pool: from now on, `flag` ends the calling thread's waits. */
void kw_wait_cancel_by(const atomic_bool *flag);

#endif
