/* Reads all keys of a table, a page at a time, on a connection of its own. */
#ifndef KW_SQLITE_SCAN_H
#define KW_SQLITE_SCAN_H

#include "keys.h"

/* Adds the keys to `scan`; or, if `count` is not NULL, only counts them. */
kw_status kw_sqlite_scan(const kw_sqlite_table *table, kw_sqlite_keys *keys, kw_scan *scan,
                         uint64_t *count, kw_error *error);

#endif
