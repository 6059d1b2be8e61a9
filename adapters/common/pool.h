/* The connection pool that every networked or file-backed adapter uses. Thread-safe. */
#ifndef KW_POOL_H
#define KW_POOL_H

#include <keyweir/base.h>

typedef struct kw_pool kw_pool;

typedef struct kw_pool_settings {
    const char *name;         /* static; for messages, such as "Redis" */
    uint32_t max_connections; /* 0: 16 */
    uint32_t max_idle;        /* 0: max_connections */
    kw_duration max_wait;     /* 0: until the deadline */
    void *context;
    /* Both run outside the pool's lock. */
    kw_status (*connect)(void *context, kw_instant deadline, void **connection, kw_error *error);
    void (*disconnect)(void *context, void *connection);
} kw_pool_settings;

/* Makes no connection yet. */
kw_status kw_pool_open(kw_pool **pool, const kw_pool_settings *settings, kw_error *error);

/* Every connection must have been given back. Takes NULL. */
void kw_pool_close(kw_pool *pool);

/* The most recently used idle connection, or a new one, or KW_ERR_TIMEOUT after the wait. */
kw_status kw_pool_take(kw_pool *pool, kw_instant deadline, void **connection, kw_error *error);

/* A connection that is not `reusable` is disconnected. */
void kw_pool_give(kw_pool *pool, void *connection, bool reusable);

/* Disconnects the idle connections, as when one of them turned out to be dead. */
void kw_pool_drop_idle(kw_pool *pool);

#endif
