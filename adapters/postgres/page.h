/* One page of the change log. One statement, and so one snapshot, reads the changes together with
 * the log's life. */
#ifndef KW_POSTGRES_PAGE_H
#define KW_POSTGRES_PAGE_H

#include "change_log.h"
#include "cursor.h"

enum { KW_PG_PAGE_ROWS = 5000 };

typedef struct kw_pg_pager {
    const kw_pg_log *log;
    const char *page_sql;
    const char *mapping_sql[KW_MAX_DEPENDENCIES + 1]; /* for each watch that has a query */
    int rows;                                         /* fewer while those queries are too slow */
    char rows_text[12];
} kw_pg_pager;

/* Borrows the log, and adds to its words. */
void kw_pg_pager_init(kw_pg_pager *pager, kw_pg_log *log);

/* Reads what follows the cursor. It must run after KW_PG_POLL_SETTINGS_SQL. A zeroed cursor gives
 * a gap. */
kw_pg_query kw_pg_page_query(const kw_pg_pager *pager, const kw_pg_connection *connection,
                             const kw_pg_cursor *cursor, PGresult **page);

/* Also lets the connection remember the server's run. */
const char *kw_pg_page_life(const PGresult *page, kw_pg_connection *connection);

/* Whether there is neither a change nor a gap. */
bool kw_pg_page_is_empty(const PGresult *page);

/* Delivers the page's changes, and sets the poll's outcome and its next cursor. */
kw_status kw_pg_page_deliver(kw_pg_pager *pager, kw_pg_connection *connection, const PGresult *page,
                             const kw_pg_cursor *cursor, kw_poll *poll, kw_error *error);

#endif
