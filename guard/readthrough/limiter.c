#include "readthrough/limiter.h"

#include <inttypes.h>

#define LOW_PRIORITY_DIVISOR 4

typedef struct kw_waiter {
    TAILQ_ENTRY(kw_waiter) order;
    pthread_cond_t wake;
    bool admitted;
} kw_waiter;

void kw_limiter_init(kw_limiter *limiter, uint32_t max_running, uint32_t max_queued) {
    kw_mutex_init(&limiter->lock);
    limiter->max_running = max_running;
    limiter->max_queued = max_queued;
    TAILQ_INIT(&limiter->queues[KW_PRIORITY_NORMAL]);
    TAILQ_INIT(&limiter->queues[KW_PRIORITY_LOW]);
}

static uint32_t total(const uint32_t counts[KW_PRIORITIES]) {
    return counts[KW_PRIORITY_NORMAL] + counts[KW_PRIORITY_LOW];
}

static bool has_room(const uint32_t counts[KW_PRIORITIES], uint32_t limit, kw_priority priority) {
    return total(counts) < limit && (priority == KW_PRIORITY_NORMAL || counts[priority] == 0 ||
                                     counts[priority] < limit / LOW_PRIORITY_DIVISOR);
}

/* Slots are handed straight to waiters, so a newcomer never finds one that a waiter could have. */
static void admit_waiters(kw_limiter *limiter) {
    for (kw_priority priority = KW_PRIORITY_NORMAL; priority < KW_PRIORITIES; priority++) {
        kw_waiter *waiter;
        while ((waiter = TAILQ_FIRST(&limiter->queues[priority])) != NULL &&
               has_room(limiter->running, limiter->max_running, priority)) {
            TAILQ_REMOVE(&limiter->queues[priority], waiter, order);
            limiter->queued[priority]--;
            limiter->running[priority]++;
            waiter->admitted = true;
            (void)pthread_cond_signal(&waiter->wake);
        }
    }
}

void kw_limiter_resize(kw_limiter *limiter, uint32_t max_running) {
    kw_lock(&limiter->lock);
    limiter->max_running = max_running;
    admit_waiters(limiter);
    kw_unlock(&limiter->lock);
}

static bool queue_for_slot(kw_limiter *limiter, kw_priority priority, kw_instant deadline) {
    kw_waiter waiter = {.admitted = false};
    kw_cond_init(&waiter.wake);
    TAILQ_INSERT_TAIL(&limiter->queues[priority], &waiter, order);
    limiter->queued[priority]++;
    while (!waiter.admitted && kw_cond_wait(&waiter.wake, &limiter->lock, deadline)) {
    }
    if (!waiter.admitted) {
        TAILQ_REMOVE(&limiter->queues[priority], &waiter, order);
        limiter->queued[priority]--;
    }
    (void)pthread_cond_destroy(&waiter.wake);
    return waiter.admitted;
}

kw_status kw_limiter_enter(kw_limiter *limiter, kw_priority priority, kw_instant deadline,
                           kw_error *error) {
    kw_status status = KW_OK;
    kw_lock(&limiter->lock);
    if (has_room(limiter->running, limiter->max_running, priority)) {
        limiter->running[priority]++;
    } else if (deadline == 0 || !has_room(limiter->queued, limiter->max_queued, priority) ||
               !queue_for_slot(limiter, priority, deadline)) {
        status =
            kw_fail(error, KW_BUSY, "too many loads%s: %" PRIu32 " running, %" PRIu32 " queued",
                    priority == KW_PRIORITY_LOW ? " of keys that are unlikely to exist" : "",
                    total(limiter->running), total(limiter->queued));
    }
    kw_unlock(&limiter->lock);
    return status;
}

void kw_limiter_leave(kw_limiter *limiter, kw_priority priority) {
    kw_lock(&limiter->lock);
    limiter->running[priority]--;
    admit_waiters(limiter);
    kw_unlock(&limiter->lock);
}

void kw_limiter_report(kw_limiter *limiter, kw_stats *stats) {
    kw_lock(&limiter->lock);
    stats->loads_running = total(limiter->running);
    stats->loads_queued = total(limiter->queued);
    stats->max_loads = limiter->max_running;
    kw_unlock(&limiter->lock);
}
