/* One connection to a primary, on which every wait has a deadline. */
#ifndef KW_MYSQL_CONNECTION_H
#define KW_MYSQL_CONNECTION_H

#include "url.h"

#include <keyweir/source.h>

#include <mysql.h>
#include <mysqld_error.h>
#include <stdlib.h>

/* Ends a query whose answers hold only on the primary. A failover commonly leaves the old primary's
 * connections open, and only makes it read-only. */
#define KW_MY_STILL_PRIMARY ";\nSELECT @@global.read_only AS keyweir_read_only"

enum { KW_MY_MAX_RESULTS = 6 };

typedef struct kw_my_connection {
    MYSQL *mysql;
    const kw_my_url *url;
    size_t host;
    bool encrypted;
    bool owes_reply; /* a query timed out before its reply began, so the reply can still be read */
    bool spoiled;    /* it can only be closed */
} kw_my_connection;

typedef struct kw_my_query {
    const char *sql; /* statements with semicolons between them; the first that fails ends them */
    kw_instant deadline;
    /* Optional, for a long query. It ends when the scan is cancelled, and when it has been silent
     * for a while and the server turns out not to be working on it. */
    kw_scan *scan;
} kw_my_query;

/* The rows of the statements that give any, in order. Zeroed, it is empty. */
typedef struct kw_my_reply {
    MYSQL_RES *results[KW_MY_MAX_RESULTS];
    size_t count;
    unsigned code; /* the server's number for the failure, or 0 */
} kw_my_reply;

/* `url` must outlive the connection. A replica is refused with KW_ERR_UNSUPPORTED. */
kw_status kw_my_connect(kw_my_connection *connection, const kw_my_url *url, size_t host,
                        kw_instant deadline, kw_error *error);
void kw_my_disconnect(kw_my_connection *connection);

/* One round trip. A transaction that a failure leaves open is rolled back. After a failure the
 * reply has no rows, and needs no freeing. */
kw_status kw_my_run(kw_my_connection *connection, const kw_my_query *query, kw_my_reply *reply,
                    kw_error *error);

/* Reads and drops the reply that is owed. KW_OK says that the connection is fit for use again. */
kw_status kw_my_settle(kw_my_connection *connection, kw_instant deadline);

void kw_my_reply_free(kw_my_reply *reply);

/* A field as a number. NULL is 0. */
static inline uint64_t kw_my_number(const char *field) {
    return field != NULL ? strtoull(field, NULL, 10) : 0;
}

#endif
