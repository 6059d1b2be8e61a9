#include "connection.h"

#include "common/sql/words.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_SERVER = 140000, CANCEL_CHECK_MS = 20 };

/* Rounded up, so that nothing gives up early, and never 0, which the server reads as no limit. */
static int milliseconds_until(kw_instant deadline) {
    const kw_duration whole = (deadline - kw_now()) / KW_MILLISECONDS(1);
    return whole < 0 ? 1 : whole >= INT32_MAX ? INT32_MAX : (int)whole + 1;
}

static kw_status lost(const kw_pg_connection *connection, kw_error *error) {
    return kw_fail(error, KW_ERR_IO, "PostgreSQL: %s", PQerrorMessage(connection->pq));
}

static kw_status too_late(kw_error *error) {
    return kw_fail(error, KW_ERR_TIMEOUT, "PostgreSQL did not answer by the deadline");
}

static kw_status await(const kw_pg_connection *connection, short events, kw_instant deadline,
                       kw_error *error) {
    struct pollfd watched = {.fd = PQsocket(connection->pq), .events = events};
    if (watched.fd < 0) {
        return lost(connection, error);
    }
    kw_scan *scan = connection->scan;
    while (kw_now() < deadline) {
        if (scan != NULL && scan->cancelled(scan)) {
            return kw_fail(error, KW_ERR_CANCELLED, "the scan was cancelled");
        }
        const int timeout = scan != NULL ? CANCEL_CHECK_MS : milliseconds_until(deadline);
        const int ready = poll(&watched, 1, timeout);
        if (ready > 0) {
            return KW_OK;
        }
        if (ready < 0 && errno != EINTR) {
            return kw_fail(error, KW_ERR_IO, "cannot wait for PostgreSQL: errno %d", errno);
        }
    }
    return too_late(error);
}

/* Sends what is queued, and reads until PQgetResult would not block. */
static kw_status await_result(const kw_pg_connection *connection, kw_instant deadline,
                              kw_error *error) {
    for (;;) {
        const int unsent = PQflush(connection->pq);
        if (unsent < 0) {
            return lost(connection, error);
        }
        if (!PQisBusy(connection->pq)) {
            return KW_OK;
        }
        const kw_status status =
            await(connection, unsent ? POLLIN | POLLOUT : POLLIN, deadline, error);
        if (status != KW_OK) {
            return status;
        }
        if (!PQconsumeInput(connection->pq)) {
            return lost(connection, error);
        }
    }
}

bool kw_pg_failed_with(const kw_pg_connection *connection, const char *sqlstate) {
    return strncmp(connection->sqlstate, sqlstate, strlen(sqlstate)) == 0;
}

static kw_status refusal(kw_pg_connection *connection, const PGresult *result, kw_error *error) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (sqlstate == NULL || message == NULL) {
        return lost(connection, error);
    }
    (void)snprintf(connection->sqlstate, sizeof connection->sqlstate, "%s", sqlstate);
    const bool timed_out = kw_pg_failed_with(connection, "57014") /* query_canceled */ ||
                           kw_pg_failed_with(connection, "55P03") /* lock_not_available */;
    return kw_fail(error, timed_out ? KW_ERR_TIMEOUT : KW_ERR_IO, "PostgreSQL: %s (SQLSTATE %s)",
                   message, sqlstate);
}

/* The commands of one round trip. */
typedef struct exchange {
    uint32_t prepares[4]; /* the slot's bit, for each command that prepares one */
    size_t sent;
    size_t succeeded;
    PGresult *last;    /* of the latest command that succeeded */
    kw_status outcome; /* of the first command that failed */
} exchange;

static bool send_query(const kw_pg_connection *connection, const kw_pg_query *query, bool prepare,
                       exchange *trip) {
    PGconn *pq = connection->pq;
    if (!prepare) {
        trip->sent++;
        return PQsendQueryParams(pq, query->sql, query->count, NULL, query->parameters, NULL, NULL,
                                 0);
    }
    char name[24];
    (void)snprintf(name, sizeof name, "keyweir_%u", query->slot);
    const uint32_t bit = UINT32_C(1) << query->slot;
    if ((connection->prepared & bit) == 0) {
        trip->prepares[trip->sent++] = bit;
        if (!PQsendPrepare(pq, name, query->sql, 0, NULL)) {
            return false;
        }
    }
    trip->sent++;
    return PQsendQueryPrepared(pq, name, query->count, query->parameters, NULL, NULL, 0);
}

/* A cancel request would block on a frozen server, so the query carries its own time limit. */
static bool send_with_limit(const kw_pg_connection *connection, const kw_pg_query *query,
                            kw_instant deadline, exchange *trip) {
    char limit[16];
    (void)snprintf(limit, sizeof limit, "%d", milliseconds_until(deadline));
    const kw_pg_query set_limit = {.sql = "SELECT set_config('statement_timeout', $1, true)",
                                   .count = 1,
                                   .parameters = {limit}};
    return send_query(connection, &set_limit, true, trip) &&
           send_query(connection, query, query->slot != 0, trip) && PQpipelineSync(connection->pq);
}

static void take_result(kw_pg_connection *connection, PGresult *result, exchange *trip,
                        kw_error *error) {
    const ExecStatusType kind = PQresultStatus(result);
    if ((kind == PGRES_COMMAND_OK || kind == PGRES_TUPLES_OK) && trip->succeeded < trip->sent) {
        connection->prepared |= trip->prepares[trip->succeeded++];
        PQclear(trip->last);
        trip->last = result;
        return;
    }
    if (trip->outcome == KW_OK) {
        trip->outcome = refusal(connection, result, error);
    }
    PQclear(result);
}

/* Reads to the end of the round trip. A failure leaves the connection out of step. */
static kw_status receive(kw_pg_connection *connection, kw_instant deadline, exchange *trip,
                         kw_error *error) {
    /* One NULL follows each command's result; a second says that nothing more will come. */
    for (int nulls = 0; nulls < 2;) {
        const kw_status status = await_result(connection, deadline, error);
        if (status != KW_OK) {
            return status;
        }
        PGresult *result = PQgetResult(connection->pq);
        if (result == NULL) {
            nulls++;
        } else if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            return KW_OK;
        } else {
            nulls = 0;
            take_result(connection, result, trip, error);
        }
    }
    return lost(connection, error);
}

static kw_status round_trip(kw_pg_connection *connection, const kw_pg_query *query,
                            kw_instant deadline, exchange *trip, kw_error *error) {
    const kw_status status = send_with_limit(connection, query, deadline, trip)
                                 ? receive(connection, deadline, trip, error)
                                 : lost(connection, error);
    if (status != KW_OK) {
        kw_pg_disconnect(connection);
        return status;
    }
    return trip->outcome;
}

kw_status kw_pg_run(kw_pg_connection *connection, const kw_pg_query *query, kw_instant deadline,
                    PGresult **result, kw_error *error) {
    exchange trip = {0};
    connection->sqlstate[0] = '\0';
    /* A query that is late already would only cost the connection. */
    kw_status status = kw_now() < deadline ? round_trip(connection, query, deadline, &trip, error)
                                           : too_late(error);
    if (status != KW_OK || result == NULL) {
        PQclear(trip.last);
        trip.last = NULL;
    }
    if (result != NULL) {
        *result = trip.last;
    }
    return status;
}

kw_status kw_pg_execute(kw_pg_connection *connection, const char *sql, kw_instant deadline,
                        kw_error *error) {
    return kw_pg_run(connection, &(kw_pg_query){.sql = sql}, deadline, NULL, error);
}

/* libpq ends a URL's user and password at the first @ or /, so the rest of a password that holds
 * one would become a host, port or database, which messages quote. */
static bool password_spills(const char *url) {
    if (strncmp(url, "postgresql://", 13) != 0 && strncmp(url, "postgres://", 11) != 0) {
        return false;
    }
    const char *rest = strchr(url, '/') + 2;
    const size_t credentials = strcspn(rest, "@/");
    rest += credentials + (rest[credentials] == '@');
    return rest[strcspn(rest, "@?")] == '@';
}

/* libpq's own complaints quote the text, password and all. */
static kw_status check_url(const char *url, kw_error *error) {
    if (url == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_postgres_options.url is required");
    }
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    const bool sound = parsed != NULL && !password_spills(url);
    PQconninfoFree(parsed);
    return sound ? KW_OK
                 : kw_fail(error, KW_ERR_INVALID,
                           "url is not a valid libpq connection string or URL; in a URL, "
                           "percent-encode any @, / or %% in a password or a name");
}

static void ignore_notice(void *context, const PGresult *notice) {
    (void)context;
    (void)notice;
}

static kw_status dial(kw_pg_connection *connection, const char *url, kw_instant deadline,
                      kw_error *error) {
    /* The URL, given as dbname, overrides what comes before it and not what follows. */
    const char *const names[] = {"fallback_application_name", "target_session_attrs",
                                 "keepalives_idle",           "dbname",
                                 "client_encoding",           NULL};
    const char *const values[] = {"keyweir", "primary", "30", url, "UTF8", NULL};
    PGconn *pq = connection->pq = PQconnectStartParams(names, values, 1);
    if (pq == NULL) {
        return kw_sql_out_of_memory(error);
    }
    PQsetNoticeReceiver(pq, ignore_notice, NULL);
    PostgresPollingStatusType next =
        PQstatus(pq) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING) {
        const kw_status status =
            await(connection, next == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline, error);
        if (status != KW_OK) {
            return status;
        }
        next = PQconnectPoll(pq);
    }
    return next == PGRES_POLLING_OK && PQsetnonblocking(pq, 1) == 0 && PQenterPipelineMode(pq)
               ? KW_OK
               : lost(connection, error);
}

/* A SQL_ASCII database holds any bytes, which it would refuse to send as UTF-8. */
static const char session_sql[] =
    "SELECT pg_is_in_recovery(), set_config('row_security', 'off', false),"
    " set_config('default_transaction_isolation', 'read committed', false),"
    " set_config('client_encoding', CASE getdatabaseencoding()"
    "   WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false)";

static kw_status set_up_session(kw_pg_connection *connection, kw_instant deadline,
                                kw_error *error) {
    if (PQserverVersion(connection->pq) < OLDEST_SERVER) {
        return kw_fail(error, KW_ERR_UNSUPPORTED, "keyweir needs PostgreSQL 14 or later");
    }
    PGresult *result = NULL;
    kw_status status =
        kw_pg_run(connection, &(kw_pg_query){.sql = session_sql}, deadline, &result, error);
    if (status != KW_OK) {
        return status;
    }
    const bool standby = kw_pg_is_true(result, 0, 0);
    PQclear(result);
    if (standby) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "the PostgreSQL server is a standby, which may lag: connect to the primary");
    }
    /* Ends a cancelled scan's query long before its time limit. Servers on Windows refuse it. */
    status =
        kw_pg_execute(connection, "SET client_connection_check_interval = 250", deadline, error);
    return kw_pg_failed_with(connection, KW_PG_BAD_DATA) ? KW_OK : status;
}

kw_status kw_pg_connect(kw_pg_connection *connection, const char *url, kw_instant deadline,
                        kw_error *error) {
    kw_status status = check_url(url, error);
    if (status == KW_OK) {
        status = dial(connection, url, deadline, error);
    }
    if (status == KW_OK) {
        status = set_up_session(connection, deadline, error);
    }
    if (status != KW_OK) {
        kw_pg_disconnect(connection);
    }
    return status;
}

void kw_pg_disconnect(kw_pg_connection *connection) {
    PQfinish(connection->pq);
    connection->pq = NULL;
    connection->prepared = 0;
}
