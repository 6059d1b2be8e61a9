/* A table of (id, version), in SQLite or PostgreSQL, with a connection of the test's own. */
#ifndef TEST_FAULTS_DATABASE_H
#define TEST_FAULTS_DATABASE_H

#include "support/servers.h"
#include "support/sql.h"

#include <keyweir/keyweir.h>

typedef struct database {
    test_server *postgres; /* NULL for SQLite */
    test_sql *session;
    kw_source *source;
    kw_feed *feed; /* by triggers */
} database;

/* The table is new and empty. */
database database_open(test_server *postgres);
void database_close(database *base);

/* Reconnects if need be, and returns the first value of the result, or 0. */
long database_run(database *base, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
