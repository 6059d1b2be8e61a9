/* A connection to a primary on which every wait has a deadline. One thread uses it at a time. */
#ifndef KW_POSTGRES_CONNECTION_H
#define KW_POSTGRES_CONNECTION_H

#include <keyweir/source.h>
#include <libpq-fe.h>

/* For calls that are handed no deadline: opening, and installing. */
#define KW_PG_SETUP_TIMEOUT KW_SECONDS(30)

/* Zeroed, it is not connected. */
typedef struct kw_pg_connection {
    PGconn *pq;        /* NULL again once the connection is lost, or a query was abandoned */
    kw_scan *scan;     /* optional: cancelling it ends any wait */
    uint32_t prepared; /* a bit for each slot */
    char sqlstate[6];  /* of the last query's failure; empty if the server did not refuse it */
} kw_pg_connection;

enum { KW_PG_MAX_PARAMETERS = 6 };

typedef struct kw_pg_query {
    const char *sql;
    unsigned slot; /* 1 to 31: prepared on first use, so a slot always gets the same SQL */
    int count;
    const char *parameters[KW_PG_MAX_PARAMETERS]; /* as text; NULL is SQL's */
} kw_pg_query;

/* Refuses a standby. Row-level security that would filter a query makes it fail instead. */
kw_status kw_pg_connect(kw_pg_connection *connection, const char *url, kw_instant deadline,
                        kw_error *error);
void kw_pg_disconnect(kw_pg_connection *connection);

/* Runs one statement as a transaction of its own, in one round trip. The server gives up at the
 * deadline too. `result` may be NULL; otherwise it is NULL on failure, or the caller's to clear. */
kw_status kw_pg_run(kw_pg_connection *connection, const kw_pg_query *query, kw_instant deadline,
                    PGresult **result, kw_error *error);

/* The same for a statement with no parameters and no wanted result. */
kw_status kw_pg_execute(kw_pg_connection *connection, const char *sql, kw_instant deadline,
                        kw_error *error);

/* Whether the last query failed with this SQLSTATE, or in this class of them. */
bool kw_pg_failed_with(const kw_pg_connection *connection, const char *sqlstate);
#define KW_PG_BAD_DATA "22"

static inline bool kw_pg_is_true(const PGresult *result, int row, int column) {
    return PQgetvalue(result, row, column)[0] == 't';
}

static inline kw_bytes kw_pg_bytes(const PGresult *result, int row, int column) {
    return (kw_bytes){PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
}

#endif
