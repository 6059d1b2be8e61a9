/* State that belongs to one process, such as locks, threads and connections. A forked child never
 * touches its parent's: another thread may have held a lock at the fork, and closing a connection
 * would end it for the parent too. The child makes its own when it first asks. */
#ifndef KW_COMMON_PROCESS_H
#define KW_COMMON_PROCESS_H

#include <keyweir/base.h>

#include <stdatomic.h>

/* A number that differs between a process and each of its ancestors. It takes no system call. */
uint64_t kw_process_generation(void);

/* Zeroed, it holds nothing. */
typedef struct kw_per_process {
    _Atomic(struct kw_process_state *) state;
} kw_per_process;

/* This process's state, or NULL if memory ran out. A new one has `size` zero bytes, which `init`
 * then sets up. Threads may race to make it, so `init` must acquire nothing that needs freeing. */
void *kw_per_process_get(kw_per_process *holder, size_t size, void (*init)(void *state));

/* This process's state, or NULL if it has made none. */
void *kw_per_process_peek(kw_per_process *holder);

/* Frees this process's state. An ancestor's is left as it is. */
void kw_per_process_free(kw_per_process *holder);

#endif
