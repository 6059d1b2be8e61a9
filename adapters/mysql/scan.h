/* Listing and counting a table's keys. */
#ifndef KW_MYSQL_SCAN_H
#define KW_MYSQL_SCAN_H

#include "key.h"

/* Fails if the table's keys are no longer spelled as `key` spells them. */
kw_status kw_my_scan(const kw_my_table *table, const kw_my_key *key, kw_scan *scan,
                     kw_error *error);
kw_status kw_my_count(const kw_my_table *table, kw_scan *scan, uint64_t *keys, kw_error *error);

#endif
