/* Lists and counts a table's keys, on a connection of their own. Both ignore row_condition, because
 * a row that fails it now may pass later with no write. */
#ifndef KW_POSTGRES_SCAN_H
#define KW_POSTGRES_SCAN_H

#include "column.h"

typedef struct kw_pg_scanner {
    const kw_pg_table *table;
    const kw_pg_column *column;
    const char *count_sql;
    const char *first_page_sql;
    const char *next_page_sql;
    const char *set_aside_sql;
} kw_pg_scanner;

/* Borrows both, and adds to the table's words, which must hold <type>. */
void kw_pg_scanner_init(kw_pg_scanner *scanner, kw_pg_table *table, const kw_pg_column *column);

kw_status kw_pg_scan(const kw_pg_scanner *scanner, kw_scan *scan, kw_error *error);
kw_status kw_pg_count(const kw_pg_scanner *scanner, kw_scan *scan, uint64_t *keys, kw_error *error);

#endif
