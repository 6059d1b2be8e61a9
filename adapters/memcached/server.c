#include "server.h"

#include <string.h>

/* More than one, since a caller with little time left can time out on a healthy server. */
#define TIMEOUTS_BEFORE_SKIPPING 3
#define PROBE_EVERY KW_MILLISECONDS(500)

static kw_status fail(const kw_memcached_server *server, kw_error *error, kw_status status,
                      const char *cause) {
    return kw_fail(error, status, "memcached %s:%u: %s", server->address.host,
                   (unsigned)server->address.port, cause);
}

/* The client dials on its first command. */
static kw_status make_client(void *context, kw_instant deadline, void **connection,
                             kw_error *error) {
    (void)deadline;
    const kw_memcached_server *server = context;
    memcached_st *client = memcached_create(NULL);
    if (client == NULL ||
        memcached_behavior_set(client, MEMCACHED_BEHAVIOR_SUPPORT_CAS, 1) != MEMCACHED_SUCCESS ||
        memcached_behavior_set(client, MEMCACHED_BEHAVIOR_TCP_NODELAY, 1) != MEMCACHED_SUCCESS ||
        memcached_server_add(client, server->address.host, server->address.port) !=
            MEMCACHED_SUCCESS) {
        memcached_free(client);
        return fail(server, error, KW_ERR_MEMORY, "out of memory for a client");
    }
    *connection = client;
    return KW_OK;
}

static void free_client(void *context, void *connection) {
    (void)context;
    kw_memcached_limit_waits(connection, 0); /* it sends "quit" */
    memcached_free(connection);
}

kw_status kw_memcached_server_open(kw_memcached_server *server, const kw_memcached_options *options,
                                   kw_error *error) {
    const kw_pool_settings settings = {
        .name = "memcached",
        .max_connections = options->max_connections,
        .max_idle = options->max_idle,
        .max_wait = options->max_wait,
        .context = server,
        .connect = make_client,
        .disconnect = free_client,
    };
    return kw_pool_open(&server->pool, &settings, error);
}

static bool is_worth_trying(kw_memcached_server *server, kw_instant now) {
    if (atomic_load_explicit(&server->timeouts_in_a_row, memory_order_relaxed) <
        TIMEOUTS_BEFORE_SKIPPING) {
        return true;
    }
    kw_instant due = atomic_load_explicit(&server->next_probe, memory_order_relaxed);
    return now >= due &&
           atomic_compare_exchange_strong_explicit(&server->next_probe, &due, now + PROBE_EVERY,
                                                   memory_order_relaxed, memory_order_relaxed);
}

static void note_health(kw_memcached_server *server, bool timed_out) {
    if (timed_out) {
        atomic_store_explicit(&server->next_probe, kw_now() + PROBE_EVERY, memory_order_relaxed);
        atomic_fetch_add_explicit(&server->timeouts_in_a_row, 1, memory_order_relaxed);
    } else if (atomic_load_explicit(&server->timeouts_in_a_row, memory_order_relaxed) != 0) {
        atomic_store_explicit(&server->timeouts_in_a_row, 0, memory_order_relaxed);
    }
}

kw_status kw_memcached_begin(kw_memcached_session *session, kw_memcached_server *server,
                             kw_instant deadline, kw_error *error) {
    const kw_instant now = kw_now();
    if (now >= deadline) {
        return fail(server, error, KW_ERR_TIMEOUT, "no time was left for the call");
    }
    if (!is_worth_trying(server, now)) {
        return fail(server, error, KW_ERR_IO, "skipped, because it keeps timing out");
    }
    void *client = NULL;
    const kw_status status = kw_pool_take(server->pool, deadline, &client, error);
    if (status == KW_OK) {
        *session = (kw_memcached_session){server, {.client = client, .deadline = deadline}};
        kw_timekeeper_watch(server->keeper, &session->watch);
    }
    return status;
}

static kw_status explain(const kw_memcached_session *session, memcached_return_t outcome,
                         kw_error *error) {
    const kw_memcached_server *server = session->server;
    switch (outcome) {
    case MEMCACHED_SUCCESS: return KW_OK;
    case MEMCACHED_E2BIG:
        return fail(server, error, KW_ERR_INVALID, "the value is over its item size limit (-I)");
    case MEMCACHED_NOT_SUPPORTED:
        return fail(server, error, KW_ERR_UNSUPPORTED, "it runs with CAS switched off (-C)");
    case MEMCACHED_MEMORY_ALLOCATION_FAILURE:
        return fail(server, error, KW_ERR_MEMORY, "the client is out of memory");
    default: break;
    }
    /* libmemcached reports a timeout under several other names. */
    if (kw_now() >= session->watch.deadline) {
        return fail(server, error, KW_ERR_TIMEOUT, "timed out");
    }
    const int cause = memcached_last_error_errno(session->watch.client);
    return fail(server, error, KW_ERR_IO,
                cause != 0 ? strerror(cause) : memcached_strerror(NULL, outcome));
}

kw_status kw_memcached_end(kw_memcached_session *session, memcached_return_t outcome,
                           kw_error *error) {
    kw_memcached_server *server = session->server;
    kw_timekeeper_release(server->keeper, &session->watch);
    const kw_status status = explain(session, outcome, error);
    note_health(server, status == KW_ERR_TIMEOUT);
    kw_pool_give(server->pool, session->watch.client, status == KW_OK);
    if (status == KW_ERR_IO) {
        /* After a restart of the server, each of them would fail a call. */
        kw_pool_drop_idle(server->pool);
    }
    return status;
}
