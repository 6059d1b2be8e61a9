#include "database.h"

#include "common/pool.h"

#include <inttypes.h>

#define TIME_FOR_A_HOST KW_SECONDS(3)
#define ASK_SCAN_EVERY KW_MILLISECONDS(50)
#define SCAN_CONNECT_TIME KW_SECONDS(15)
#define IDLE_TIME KW_SECONDS(5)

struct kw_my_database {
    kw_my_url url;
    kw_silent_hosts silent;
    kw_pool *pools[KW_MY_POLLS + 1];
    atomic_bool is_mariadb;
    _Atomic kw_instant trim_at;
    kw_poll_group group;
    _Atomic(kw_look_fn *) look;
};

typedef struct attempt {
    kw_my_database *database;
    kw_my_connection *connection;
} attempt;

static kw_status connect_to_host(void *context, size_t host, kw_instant deadline, kw_error *error) {
    const attempt *self = context;
    return kw_my_connect(self->connection, &self->database->url, host, deadline, error);
}

static kw_status connect_pooled(void *context, kw_instant deadline, void **pooled,
                                kw_error *error) {
    kw_my_database *database = context;
    attempt self = {database, malloc(sizeof(kw_my_connection))};
    if (self.connection == NULL) {
        return kw_sql_out_of_memory(error);
    }
    const size_t hosts = database->url.host_count;
    const kw_status status =
        kw_hosts_try(&database->silent, hosts, hosts > 1 ? TIME_FOR_A_HOST : KW_FOREVER, deadline,
                     connect_to_host, &self, error);
    if (status != KW_OK) {
        free(self.connection);
        return status;
    }
    atomic_store(&database->is_mariadb, mariadb_connection(self.connection->mysql));
    *pooled = self.connection;
    return KW_OK;
}

static void disconnect_pooled(void *context, void *connection) {
    (void)context;
    kw_my_disconnect(connection);
    free(connection);
}

static kw_status settle_pooled(void *argument, void *connection, kw_instant deadline) {
    (void)argument;
    return kw_my_settle(connection, deadline);
}

static kw_status pass_look(void *context, kw_poll_member *const *members, size_t count,
                           kw_instant deadline) {
    kw_my_database *database = context;
    return atomic_load(&database->look)(database, members, count, deadline);
}

static void close_database(void *object) {
    kw_my_database *database = object;
    for (size_t work = 0; work <= KW_MY_POLLS; work++) {
        kw_pool_close(database->pools[work]);
    }
    kw_poll_group_free(&database->group);
    free(database);
}

typedef struct description {
    const char *url;
    const kw_sql_options *options;
} description;

static kw_status open_database(void **object, void *argument, kw_error *error) {
    const description *wanted = argument;
    const kw_sql_options *options = wanted->options;
    kw_my_database *database = calloc(1, sizeof *database);
    if (database == NULL) {
        return kw_sql_out_of_memory(error);
    }
    database->group = (kw_poll_group){.look = pass_look, .context = database};
    /* Polls have some to spare, since a lock on one table blocks the connection that meets it. */
    const bool shared = options->share_connections;
    kw_pool_settings settings[] = {
        [KW_MY_LOADS] = {.max_connections = options->max_connections,
                         .max_idle = options->max_idle,
                         .max_wait = options->max_wait},
        [KW_MY_SCANS] = {.max_connections = shared ? 4 : 1, .max_idle = 1},
        [KW_MY_POLLS] = {.max_connections = shared ? 8 : 2, .max_idle = shared ? 2 : 1}};
    kw_status status = kw_my_url_parse(&database->url, wanted->url, error);
    for (size_t work = 0; status == KW_OK && work <= KW_MY_POLLS; work++) {
        settings[work].name = "MySQL";
        settings[work].connect_time = TIME_FOR_A_HOST * (int64_t)(database->url.host_count + 1);
        settings[work].context = database;
        settings[work].connect = connect_pooled;
        settings[work].disconnect = disconnect_pooled;
        status = kw_pool_open(&database->pools[work], &settings[work], error);
    }
    if (status != KW_OK) {
        close_database(database);
        return status;
    }
    *object = database;
    return KW_OK;
}

kw_status kw_my_database_open(kw_my_database **database, const char *url,
                              const kw_sql_options *options, kw_error *error) {
    static const kw_shared_kind kind = {open_database, close_database};
    void *object = NULL;
    const kw_status status = kw_shared_open(&object, &kind, options->share_connections ? url : NULL,
                                            &(description){url, options}, error);
    *database = object;
    return status;
}

void kw_my_database_close(kw_my_database *database) {
    kw_shared_close(database);
}

/* A scan waits for as long as other scans hold the connections, but not for a silent server. */
static kw_status take(kw_pool *pool, const kw_my_query *query, void **connection, kw_error *error) {
    if (query->scan == NULL) {
        return kw_pool_take(pool, query->deadline, connection, error);
    }
    for (kw_instant give_up = kw_now() + SCAN_CONNECT_TIME;;) {
        const kw_instant until = kw_now() + ASK_SCAN_EVERY;
        const kw_status status = kw_pool_take(pool, until, connection, error);
        give_up = kw_pool_is_connected(pool) ? kw_now() + SCAN_CONNECT_TIME : give_up;
        if (status != KW_ERR_TIMEOUT || kw_now() < until || kw_now() >= give_up) {
            return status;
        }
        if (query->scan->cancelled(query->scan)) {
            return kw_fail(error, KW_ERR_CANCELLED, "MySQL: the scan was cancelled");
        }
    }
}

static kw_status ask_once(kw_pool *pool, const kw_my_query *query, kw_my_reply *reply, bool *died,
                          kw_error *error) {
    void *pooled = NULL;
    kw_status status = take(pool, query, &pooled, error);
    if (status != KW_OK) {
        return status;
    }
    if (kw_now() >= query->deadline) {
        kw_pool_give(pool, pooled, true);
        return kw_fail(error, KW_ERR_TIMEOUT, "MySQL: no time was left for the query");
    }
    kw_my_connection *connection = pooled;
    status = kw_my_run(connection, query, reply, error);
    *died = connection->spoiled && (status == KW_ERR_IO || status == KW_ERR_UNSUPPORTED);
    if (connection->owes_reply) {
        kw_pool_settle(pool, connection, settle_pooled, NULL, 0);
    } else {
        kw_pool_give(pool, connection, !connection->spoiled);
    }
    return status;
}

kw_status kw_my_ask(kw_my_database *database, kw_my_work work, const kw_my_query *query,
                    kw_my_reply *reply, kw_error *error) {
    kw_my_reply unwanted;
    kw_my_reply *const into = reply != NULL ? reply : &unwanted;
    *into = (kw_my_reply){0};
    if (work == KW_MY_LOADS) {
        atomic_store_explicit(&database->trim_at, kw_now() + IDLE_TIME, memory_order_relaxed);
    }
    bool died = false;
    kw_status status = ask_once(database->pools[work], query, into, &died, error);
    if (died) {
        kw_pool_drop_idle(database->pools[work]);
        status = ask_once(database->pools[work], query, into, &died, error);
    }
    if (reply == NULL) {
        kw_my_reply_free(into);
    }
    return status;
}

kw_status kw_my_ask_words(kw_my_database *database, kw_my_work work, kw_sql_words *words,
                          const kw_my_query *pattern, kw_my_reply *reply, kw_error *error) {
    /* Each server takes the other's form for a comment. Neither counts further than some weeks. */
    const int64_t left = (pattern->deadline - kw_now()) / KW_MILLISECONDS(1) + 1;
    const int64_t limit = left < 1 ? 1 : left > INT32_MAX ? INT32_MAX : left;
    kw_sql_format(words, "SELECT",
                  "/*M! SET STATEMENT max_statement_time = %" PRId64 ".%03" PRId64 " FOR */ "
                  "SELECT /*+ MAX_EXECUTION_TIME(%" PRId64 ") */",
                  limit / 1000, limit % 1000, limit);
    kw_my_query query = *pattern;
    query.sql = kw_sql_expand(words, NULL, pattern->sql);
    if (reply != NULL) {
        *reply = (kw_my_reply){0};
    }
    return words->failed ? kw_sql_out_of_memory(error)
                         : kw_my_ask(database, work, &query, reply, error);
}

bool kw_my_is_mariadb(const kw_my_database *database) {
    return atomic_load(&database->is_mariadb);
}

kw_poll_group *kw_my_poll_group(kw_my_database *database, kw_look_fn *look) {
    atomic_store(&database->look, look);
    return &database->group;
}

void kw_my_trim_idle(kw_my_database *database) {
    kw_instant due = atomic_load(&database->trim_at);
    kw_pool *const pool = database->pools[KW_MY_LOADS];
    void *kept = NULL;
    if (due != 0 && kw_now() >= due &&
        atomic_compare_exchange_strong(&database->trim_at, &due, 0) &&
        kw_pool_take(pool, 0, &kept, NULL) == KW_OK) {
        kw_pool_drop_idle(pool);
        kw_pool_give(pool, kept, true);
    }
}
