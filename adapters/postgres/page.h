/* One page of the change log. One statement, and so one snapshot, reads the changes together with
 * the catalog's version. */
#ifndef KW_POSTGRES_PAGE_H
#define KW_POSTGRES_PAGE_H

#include "change_log.h"
#include "cursor.h"

typedef struct kw_pg_pager {
    const kw_pg_log *log;
    const char *page_sql;
    const char *mapping_sql[KW_MAX_DEPENDENCIES + 1]; /* for each watch that has a query */
    int rows;                                         /* fewer while those queries are too slow */
    bool stuck; /* those of a single row outlasted a poll, so the next poll is a gap */
} kw_pg_pager;

/* Borrows the log, and adds to its words. */
void kw_pg_pager_init(kw_pg_pager *pager, kw_pg_log *log);

/* Delivers what follows the cursor, and sets the poll's outcome and its next cursor. A zeroed
 * cursor gives a gap. Fails with KW_ERR_IO if the log is no longer as it was `found`. */
kw_status kw_pg_page_read(kw_pg_pager *pager, kw_pg_connection *connection,
                          const kw_pg_inspection *found, const kw_pg_cursor *cursor, kw_poll *poll,
                          kw_error *error);

#endif
