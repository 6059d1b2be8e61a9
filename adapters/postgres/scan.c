/* No snapshot or lock is held while keys are handed over: each page is a transaction of its own. */
#include "scan.h"

#include <stdlib.h>

#define PAGE_KEYS "10000"
#define PAGE_TIMEOUT KW_MINUTES(1)
#define WHOLE_TABLE_TIMEOUT KW_MINUTES(60)

void kw_pg_scanner_init(kw_pg_scanner *scanner, kw_pg_table *table, const kw_pg_column *column) {
    kw_sql_words *words = &table->words;
    scanner->table = table;
    scanner->column = column;
    scanner->count_sql = kw_sql_expand(words, NULL, "SELECT count(*) FROM <table>");
    kw_sql_expand(words, "keys", "SELECT t.<key>::text FROM <table> t WHERE t.<key>");
    scanner->first_page_sql =
        kw_sql_expand(words, NULL, "<keys> IS NOT NULL ORDER BY t.<key> LIMIT " PAGE_KEYS);
    scanner->next_page_sql =
        kw_sql_expand(words, NULL, "<keys> > $1::<type> ORDER BY t.<key> LIMIT " PAGE_KEYS);
    /* With no index to page by, each page would read the whole table. A held cursor reads it once,
     * into the server's temporary storage, and then lets go of it. */
    scanner->set_aside_sql = kw_sql_expand(
        words, NULL, "DECLARE keys NO SCROLL CURSOR WITH HOLD FOR <keys>::text IS NOT NULL");
}

static kw_status connect_for_scan(const kw_pg_scanner *scanner, kw_pg_connection *connection,
                                  bool *pageable, kw_error *error) {
    const kw_instant deadline = kw_now() + KW_PG_SETUP_TIMEOUT;
    kw_pg_column column = {0};
    const kw_status status =
        kw_pg_reconnect(&column, scanner->column, scanner->table, connection, deadline, error);
    if (status != KW_OK) {
        return status;
    }
    *pageable = column.pageable;
    /* A paused rebuild leaves the session idle for as long as it likes. */
    return kw_pg_execute(connection,
                         "DO 'BEGIN SET idle_session_timeout = 0; " KW_PG_PLAIN_OUTPUT("; ") "END'",
                         deadline, error);
}

static kw_status add_page(kw_scan *scan, const PGresult *page) {
    kw_status status = KW_OK;
    for (int row = 0; status == KW_OK && row < PQntuples(page); row++) {
        const kw_bytes key = kw_pg_bytes(page, row, 0);
        status = scan->add(scan, key.data, key.length);
    }
    return status;
}

/* Runs `first`, and then `next` until a page is empty. A parameter is the last key so far. */
static kw_status add_pages(kw_pg_connection *connection, const char *first, kw_pg_query next,
                           kw_error *error) {
    kw_pg_query query = {.sql = first};
    PGresult *previous = NULL;
    for (;;) {
        PGresult *page = NULL;
        kw_status status = kw_pg_run(connection, &query, kw_now() + PAGE_TIMEOUT, &page, error);
        PQclear(previous);
        if (status == KW_OK) {
            status = add_page(connection->scan, page);
        }
        if (status != KW_OK || PQntuples(page) == 0) {
            PQclear(page);
            return status;
        }
        query = next;
        query.parameters[0] = PQgetvalue(page, PQntuples(page) - 1, 0);
        previous = page;
    }
}

static kw_status add_from_cursor(const kw_pg_scanner *scanner, kw_pg_connection *connection,
                                 kw_error *error) {
    const kw_pg_query fetch = {.sql = "FETCH " PAGE_KEYS " FROM keys"};
    const kw_status status =
        kw_pg_execute(connection, scanner->set_aside_sql, kw_now() + WHOLE_TABLE_TIMEOUT, error);
    return status == KW_OK ? add_pages(connection, fetch.sql, fetch, error) : status;
}

kw_status kw_pg_scan(const kw_pg_scanner *scanner, kw_scan *scan, kw_error *error) {
    kw_pg_connection connection = {.scan = scan};
    bool pageable = false;
    kw_status status = connect_for_scan(scanner, &connection, &pageable, error);
    if (status == KW_OK) {
        const kw_pg_query next = {.sql = scanner->next_page_sql, .count = 1};
        status = pageable ? add_pages(&connection, scanner->first_page_sql, next, error)
                          : add_from_cursor(scanner, &connection, error);
    }
    kw_pg_disconnect(&connection);
    return status;
}

kw_status kw_pg_count(const kw_pg_scanner *scanner, kw_scan *scan, uint64_t *keys,
                      kw_error *error) {
    kw_pg_connection connection = {.scan = scan};
    PGresult *result = NULL;
    kw_status status = kw_pg_connect(&connection, scanner->table->options.url,
                                     kw_now() + KW_PG_SETUP_TIMEOUT, error);
    if (status == KW_OK) {
        status = kw_pg_run(&connection, &(kw_pg_query){.sql = scanner->count_sql},
                           kw_now() + WHOLE_TABLE_TIMEOUT, &result, error);
    }
    if (status == KW_OK) {
        *keys = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    }
    PQclear(result);
    kw_pg_disconnect(&connection);
    return status;
}
