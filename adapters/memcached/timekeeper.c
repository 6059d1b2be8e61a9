#include "timekeeper.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* How far past its deadline a call can run. */
#define TICK KW_MILLISECONDS(5)
/* Ticking on between calls spares each of them the cost of waking the thread. */
#define TICKS_BEFORE_SLEEP 100

struct kw_timekeeper {
    pthread_t thread;
    pid_t process;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    LIST_HEAD(, kw_watch) watches;
    unsigned ticks_left; /* 0 while the thread sleeps */
    bool closing;
};

/* Each setting is one store to an aligned int32_t and nothing more, which is why this may run while
 * another thread is inside the client. */
void kw_memcached_limit_waits(memcached_st *client, kw_duration left) {
    int64_t milliseconds = left > 0 ? (left - 1) / KW_MILLISECONDS(1) + 1 : 0;
    milliseconds = milliseconds < INT32_MAX ? milliseconds : INT32_MAX;
    (void)memcached_behavior_set(client, MEMCACHED_BEHAVIOR_POLL_TIMEOUT, (uint64_t)milliseconds);
    (void)memcached_behavior_set(client, MEMCACHED_BEHAVIOR_CONNECT_TIMEOUT,
                                 (uint64_t)milliseconds);
}

static void tick(kw_timekeeper *keeper) {
    const kw_instant now = kw_now();
    for (kw_watch *watch = LIST_FIRST(&keeper->watches); watch; watch = LIST_NEXT(watch, link)) {
        kw_memcached_limit_waits(watch->client, watch->deadline - now);
    }
    if (LIST_EMPTY(&keeper->watches)) {
        keeper->ticks_left--;
    }
}

static void *keep_time(void *argument) {
    kw_timekeeper *keeper = argument;
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->closing) {
        if (keeper->ticks_left == 0) {
            pthread_cond_wait(&keeper->wake, &keeper->lock);
            continue;
        }
        tick(keeper);
        pthread_mutex_unlock(&keeper->lock);
        (void)nanosleep(&(struct timespec){.tv_nsec = TICK}, NULL);
        pthread_mutex_lock(&keeper->lock);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

void kw_timekeeper_watch(kw_timekeeper *keeper, kw_watch *watch) {
    kw_memcached_limit_waits(watch->client, watch->deadline - kw_now());
    pthread_mutex_lock(&keeper->lock);
    LIST_INSERT_HEAD(&keeper->watches, watch, link);
    if (keeper->ticks_left == 0) {
        pthread_cond_signal(&keeper->wake);
    }
    keeper->ticks_left = TICKS_BEFORE_SLEEP;
    pthread_mutex_unlock(&keeper->lock);
}

void kw_timekeeper_release(kw_timekeeper *keeper, kw_watch *watch) {
    pthread_mutex_lock(&keeper->lock);
    LIST_REMOVE(watch, link);
    pthread_mutex_unlock(&keeper->lock);
}

kw_status kw_timekeeper_open(kw_timekeeper **keeper, kw_error *error) {
    kw_timekeeper *made = malloc(sizeof *made);
    if (made == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "memcached: out of memory for the timekeeper");
    }
    *made = (kw_timekeeper){
        .process = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    sigset_t every_signal;
    sigset_t callers_mask;
    sigfillset(&every_signal);
    pthread_sigmask(SIG_SETMASK, &every_signal, &callers_mask);
    const int failure = pthread_create(&made->thread, NULL, keep_time, made);
    pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
    if (failure != 0) {
        free(made);
        return kw_fail(error, KW_ERR_MEMORY, "memcached: no thread: %s", strerror(failure));
    }
    *keeper = made;
    return KW_OK;
}

void kw_timekeeper_close(kw_timekeeper *keeper) {
    /* A forked child has no thread to stop. */
    if (keeper != NULL && keeper->process == getpid()) {
        pthread_mutex_lock(&keeper->lock);
        keeper->closing = true;
        pthread_cond_signal(&keeper->wake);
        pthread_mutex_unlock(&keeper->lock);
        pthread_join(keeper->thread, NULL);
        pthread_cond_destroy(&keeper->wake);
        pthread_mutex_destroy(&keeper->lock);
    }
    free(keeper);
}
