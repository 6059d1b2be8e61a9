#include "readthrough/limiter.h"

#include <inttypes.h>

#define SUSPECT_DIVISOR 4

typedef struct kw_waiter {
    TAILQ_ENTRY(kw_waiter) order;
    pthread_cond_t wake;
    bool admitted;
} kw_waiter;

void kw_limiter_init(kw_limiter *limiter, uint32_t max_running, uint32_t max_queued) {
    kw_mutex_init(&limiter->lock);
    limiter->max_running = max_running;
    limiter->max_queued = max_queued;
    TAILQ_INIT(&limiter->queues[KW_RANK_LIKELY]);
    TAILQ_INIT(&limiter->queues[KW_RANK_SUSPECT]);
}

static uint32_t total(const uint32_t counts[KW_RANK_COUNT]) {
    return counts[KW_RANK_LIKELY] + counts[KW_RANK_SUSPECT];
}

static bool has_room(const uint32_t counts[KW_RANK_COUNT], uint32_t limit, kw_rank rank) {
    return total(counts) < limit &&
           (rank == KW_RANK_LIKELY || counts[rank] == 0 || counts[rank] < limit / SUSPECT_DIVISOR);
}

/* Slots are handed straight to waiters, so a newcomer never finds one that a waiter could have. */
static void admit_waiters(kw_limiter *limiter) {
    for (kw_rank rank = KW_RANK_LIKELY; rank < KW_RANK_COUNT; rank++) {
        kw_waiter *waiter;
        while ((waiter = TAILQ_FIRST(&limiter->queues[rank])) != NULL &&
               has_room(limiter->running, limiter->max_running, rank)) {
            TAILQ_REMOVE(&limiter->queues[rank], waiter, order);
            limiter->queued[rank]--;
            limiter->running[rank]++;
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

static bool queue_for_slot(kw_limiter *limiter, kw_rank rank, kw_instant deadline) {
    kw_waiter waiter = {.admitted = false};
    kw_cond_init(&waiter.wake);
    TAILQ_INSERT_TAIL(&limiter->queues[rank], &waiter, order);
    limiter->queued[rank]++;
    while (!waiter.admitted && kw_cond_wait(&waiter.wake, &limiter->lock, deadline)) {
    }
    if (!waiter.admitted) {
        TAILQ_REMOVE(&limiter->queues[rank], &waiter, order);
        limiter->queued[rank]--;
    }
    (void)pthread_cond_destroy(&waiter.wake);
    return waiter.admitted;
}

kw_status kw_limiter_enter(kw_limiter *limiter, kw_rank rank, kw_instant deadline,
                           kw_error *error) {
    kw_status status = KW_OK;
    kw_lock(&limiter->lock);
    if (has_room(limiter->running, limiter->max_running, rank)) {
        limiter->running[rank]++;
    } else if (deadline == 0 || !has_room(limiter->queued, limiter->max_queued, rank) ||
               !queue_for_slot(limiter, rank, deadline)) {
        status =
            kw_fail(error, KW_BUSY, "too many loads%s: %" PRIu32 " running, %" PRIu32 " queued",
                    rank == KW_RANK_SUSPECT ? " of keys that an untrusted filter lacks" : "",
                    total(limiter->running), total(limiter->queued));
    }
    kw_unlock(&limiter->lock);
    return status;
}

void kw_limiter_leave(kw_limiter *limiter, kw_rank rank) {
    kw_lock(&limiter->lock);
    limiter->running[rank]--;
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
