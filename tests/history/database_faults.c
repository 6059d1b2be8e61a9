/* What an administrator might do to the database while the fleet runs. */
#include "injector.h"
#include "sql.h"

static void prune_after_a_while(injector *injector) {
    let_it_last(injector);
    AWAIT(sql_prune_log(injector->target));
}

/* One instance is cut off first, so the log is sure to be pruned past a cursor. */
static void prune_log(injector *injector) {
    with_breakage(injector, BREAK_FEED, prune_after_a_while);
}

/* DDL can lose a deadlock against a writer, so it is tried until it works. */
static void drop_triggers(injector *injector) {
    AWAIT(sql_drop_a_trigger(injector->target));
    let_it_last(injector);
    AWAIT(install_triggers(&injector->world->backends, NULL) == KW_OK);
}

static void kill_connections(injector *injector) {
    if (!sql_try(injector->target,
                 "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type ="
                 " 'client backend' AND application_name <> '" SQL_APPLICATION "'")) {
        die("cannot kill connections: %s", sql_error(injector->target));
    }
}

void *run_database_faults(void *argument) {
    injector *injector = argument;
    const backends *backends = &injector->world->backends;
    injector->target = sql_open(backends);
    injector->longest_rest = KW_MILLISECONDS(2400);
    if (!backends->stream_feed) {
        injector_add(injector, LOG_PRUNED, prune_log);
        injector_add(injector, TRIGGERS_DROPPED, drop_triggers);
    }
    if (backends->database == DATABASE_POSTGRES) {
        injector_add(injector, CONNECTIONS_KILLED, kill_connections);
    }
    injector_run(injector);
    sql_close(injector->target);
    return NULL;
}
