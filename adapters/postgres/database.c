#include "database.h"

#include "joint_poll.h"

#include <stdlib.h>
#include <string.h>

/* A poll that waits for one table's lock must not starve the others. */
enum { SHARED_POLL_CONNECTIONS = 3 };

static void close_database(void *object) {
    kw_pg_database *database = object;
    kw_poll_group_free(&database->feeds);
    kw_pool_close(database->loads);
    kw_pool_close(database->polls);
    free(database);
}

static kw_status open_database(void **object, void *argument, kw_error *error) {
    const kw_pg_table *table = *(const kw_pg_table **)argument;
    const size_t url_size = strlen(table->url) + 1;
    kw_pg_database *database = calloc(1, sizeof *database + url_size);
    if (database == NULL) {
        return kw_sql_out_of_memory(error);
    }
    memcpy(database->url, table->url, url_size);
    database->feeds.look = kw_pg_look_together;
    database->feeds.context = database;

    kw_pool_settings loads = kw_pg_pool_settings(database->url);
    kw_pool_settings polls = loads;
    loads.max_connections = table->options.max_connections;
    loads.max_idle = table->options.max_idle;
    loads.max_wait = table->options.max_wait;
    polls.max_connections = table->options.share_connections ? SHARED_POLL_CONNECTIONS : 1;
    kw_status status = kw_pool_open(&database->loads, &loads, error);
    if (status == KW_OK) {
        status = kw_pool_open(&database->polls, &polls, error);
    }
    if (status != KW_OK) {
        close_database(database);
        return status;
    }
    *object = database;
    return KW_OK;
}

kw_status kw_pg_database_open(kw_pg_database **database, const kw_pg_table *table,
                              kw_error *error) {
    static const kw_shared_kind kind = {.open = open_database, .close = close_database};
    const char *name = table->options.share_connections ? table->url : NULL;
    void *object = NULL;
    const kw_status status = kw_shared_open(&object, &kind, name, (void *)&table, error);
    *database = object;
    return status;
}
