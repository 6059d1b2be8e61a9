#include "fork.h"

/* Stretches read, and a fork writes. The writer is preferred, so that busy threads cannot keep a
 * fork waiting. */
static pthread_rwlock_t barrier = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_once_t registered = PTHREAD_ONCE_INIT;

static void before_fork(void) {
    (void)pthread_rwlock_wrlock(&barrier);
}

/* The lock remembers its writer's thread ID, which is another one in the child. */
static void after_fork_in_child(void) {
    barrier = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void register_handlers(void) {
    (void)pthread_atfork(before_fork, kw_redis_allow_forks, after_fork_in_child);
}

void kw_redis_defer_forks(void) {
    (void)pthread_once(&registered, register_handlers);
    (void)pthread_rwlock_rdlock(&barrier);
}

void kw_redis_allow_forks(void) {
    (void)pthread_rwlock_unlock(&barrier);
}
