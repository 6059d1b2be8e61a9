#include "pool.h"

#include <stdlib.h>
#include <string.h>

/* Two for loads and two for polls, so that one slow poll does not hold up the others. */
enum { SHARED_CONNECTIONS = 2 };

typedef struct request {
    const kw_sqlite_table *table;
    kw_look_fn *look;
} request;

/* The connection opens its file at its first read. */
static kw_status new_connection(void *path, kw_instant deadline, void **made, kw_error *error) {
    (void)deadline;
    kw_sqlite_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        return kw_sql_out_of_memory(error);
    }
    connection->path = path;
    *made = connection;
    return KW_OK;
}

static void free_connection(void *path, void *connection) {
    (void)path;
    kw_sqlite_close(connection);
    free(connection);
}

static void destroy(void *object) {
    kw_sqlite_pool *pool = object;
    kw_pool_close(pool->connections);
    kw_poll_group_free(&pool->feeds);
    free(pool);
}

static kw_status create(void **made, void *argument, kw_error *error) {
    const request *wanted = argument;
    const kw_sql_options *options = &wanted->table->options;
    const size_t path_size = strlen(wanted->table->path) + 1;
    kw_sqlite_pool *pool = calloc(1, sizeof *pool + path_size);
    if (pool == NULL) {
        return kw_sql_out_of_memory(error);
    }
    pool->feeds = (kw_poll_group){.look = wanted->look, .context = pool};
    kw_pool_settings settings = {.name = "SQLite",
                                 .max_connections = SHARED_CONNECTIONS,
                                 .local = true,
                                 .context = memcpy(pool->path, wanted->table->path, path_size),
                                 .connect = new_connection,
                                 .disconnect = free_connection};
    if (wanted->look == NULL) {
        const bool keeps_few = options->max_idle == 0 && options->share_connections;
        settings.max_connections = options->max_connections;
        settings.max_idle = keeps_few ? SHARED_CONNECTIONS : options->max_idle;
        settings.max_wait = options->max_wait;
    }
    const kw_status status = kw_pool_open(&pool->connections, &settings, error);
    if (status != KW_OK) {
        free(pool);
        return status;
    }
    *made = pool;
    return KW_OK;
}

kw_status kw_sqlite_pool_open(kw_sqlite_pool **pool, const kw_sqlite_table *table, kw_look_fn *look,
                              kw_error *error) {
    static const kw_shared_kind for_loads = {create, destroy};
    static const kw_shared_kind for_polls = {create, destroy};
    if (table->path == NULL) {
        kw_fail(error, KW_ERR_INVALID, "kw_sqlite_options: path is required");
        return KW_ERR_INVALID;
    }
    void *object = NULL;
    const kw_status status = kw_shared_open(&object, look != NULL ? &for_polls : &for_loads,
                                            table->options.share_connections ? table->path : NULL,
                                            &(request){table, look}, error);
    *pool = object;
    return status;
}

kw_status kw_sqlite_take(kw_sqlite_pool *pool, kw_instant deadline,
                         kw_sqlite_connection **connection, kw_error *error) {
    void *taken = NULL;
    const kw_status status = kw_pool_take(pool->connections, deadline, &taken, error);
    *connection = taken;
    if (status == KW_OK) {
        kw_sqlite_set_deadline(taken, deadline);
    }
    return status;
}
