#include "common/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define DEFAULT_MAX_CONNECTIONS 16
#define MOST_CONNECTIONS 65536

struct kw_pool {
    kw_pool_settings settings;
    pthread_mutex_t lock;
    pthread_cond_t vacancy;
    uint32_t taken; /* in use, or being connected or disconnected */
    uint32_t idle_count;
    void *idle[]; /* a stack, so that a quiet pool keeps using one warm connection */
};

kw_status kw_pool_open(kw_pool **pool, const kw_pool_settings *settings, kw_error *error) {
    *pool = NULL;
    kw_pool_settings chosen = *settings;
    if (chosen.max_wait < 0) {
        return kw_fail(error, KW_ERR_INVALID, "%s: max_wait is negative", chosen.name);
    }
    if (chosen.max_connections > MOST_CONNECTIONS) {
        return kw_fail(error, KW_ERR_INVALID, "%s: max_connections is over the limit of %d",
                       chosen.name, MOST_CONNECTIONS);
    }
    if (chosen.max_connections == 0) {
        chosen.max_connections = DEFAULT_MAX_CONNECTIONS;
    }
    if (chosen.max_idle == 0 || chosen.max_idle > chosen.max_connections) {
        chosen.max_idle = chosen.max_connections;
    }
    kw_pool *made = calloc(1, sizeof *made + chosen.max_idle * sizeof made->idle[0]);
    if (made == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "%s: out of memory for the pool", chosen.name);
    }
    made->settings = chosen;
    pthread_mutex_init(&made->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&made->vacancy, &attributes);
    pthread_condattr_destroy(&attributes);
    *pool = made;
    return KW_OK;
}

void kw_pool_close(kw_pool *pool) {
    if (pool == NULL) {
        return;
    }
    kw_pool_drop_idle(pool);
    pthread_cond_destroy(&pool->vacancy);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static bool all_taken(const kw_pool *pool) {
    return pool->taken == pool->settings.max_connections;
}

/* Called with the lock held. */
static void wait_for_vacancy(kw_pool *pool, kw_instant deadline) {
    if (pool->settings.max_wait > 0) {
        kw_instant limit = kw_after(kw_now(), pool->settings.max_wait);
        deadline = limit < deadline ? limit : deadline;
    }
    struct timespec until = {deadline / KW_SECONDS(1), deadline % KW_SECONDS(1)};
    while (all_taken(pool) && pthread_cond_timedwait(&pool->vacancy, &pool->lock, &until) == 0) {
    }
}

/* Gives up one taken place. Called with the lock held, and releases it. */
static void vacate_and_unlock(kw_pool *pool) {
    pool->taken--;
    pthread_cond_signal(&pool->vacancy);
    pthread_mutex_unlock(&pool->lock);
}

kw_status kw_pool_take(kw_pool *pool, kw_instant deadline, void **connection, kw_error *error) {
    *connection = NULL;
    pthread_mutex_lock(&pool->lock);
    if (all_taken(pool)) {
        wait_for_vacancy(pool, deadline);
    }
    if (all_taken(pool)) {
        pthread_mutex_unlock(&pool->lock);
        return kw_fail(error, KW_ERR_TIMEOUT, "%s: timed out waiting for one of %u connections",
                       pool->settings.name, pool->settings.max_connections);
    }
    pool->taken++;
    if (pool->idle_count > 0) {
        *connection = pool->idle[--pool->idle_count];
        pthread_mutex_unlock(&pool->lock);
        return KW_OK;
    }
    pthread_mutex_unlock(&pool->lock);

    kw_status status = pool->settings.connect(pool->settings.context, deadline, connection, error);
    if (status != KW_OK) {
        *connection = NULL;
        pthread_mutex_lock(&pool->lock);
        vacate_and_unlock(pool);
    }
    return status;
}

/* Called with the lock held. The connection stays taken meanwhile, so that the server never sees
 * more than max_connections. */
static void disconnect_unlocked(kw_pool *pool, void *connection) {
    pthread_mutex_unlock(&pool->lock);
    pool->settings.disconnect(pool->settings.context, connection);
    pthread_mutex_lock(&pool->lock);
}

void kw_pool_give(kw_pool *pool, void *connection, bool reusable) {
    pthread_mutex_lock(&pool->lock);
    if (reusable && pool->idle_count < pool->settings.max_idle) {
        pool->idle[pool->idle_count++] = connection;
    } else {
        disconnect_unlocked(pool, connection);
    }
    vacate_and_unlock(pool);
}

void kw_pool_drop_idle(kw_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    /* Bounded, since other threads may keep giving connections back. */
    for (uint32_t left = pool->idle_count; left > 0 && pool->idle_count > 0; left--) {
        pool->taken++;
        disconnect_unlocked(pool, pool->idle[--pool->idle_count]);
        pool->taken--;
        pthread_cond_signal(&pool->vacancy);
    }
    pthread_mutex_unlock(&pool->lock);
}
