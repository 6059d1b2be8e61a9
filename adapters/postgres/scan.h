/* Lists and counts a table's keys, on a connection of their own. Both ignore row_condition, because
 * a row that fails it now may pass later with no write. */
#ifndef KW_POSTGRES_SCAN_H
#define KW_POSTGRES_SCAN_H

#include "column.h"

kw_status kw_pg_scan(const kw_pg_table *table, const kw_pg_key *key, kw_scan *scan,
                     kw_error *error);
kw_status kw_pg_count(const kw_pg_table *table, kw_scan *scan, uint64_t *keys, kw_error *error);

#endif
