/* Runs the dependencies' queries. A poll does that, and not the trigger: there a query would lock
 * what it reads, and its failure would fail the application's write. */
#ifndef KW_MYSQL_MAPPING_H
#define KW_MYSQL_MAPPING_H

#include "change_log.h"

/* Delivers the keys that these logged values of `watched` belong to. Sets `everything` instead if
 * the keys are too many to list, or cannot be told. */
kw_status kw_my_map(const kw_my_log *log, const kw_my_watched *watched, const kw_bytes *values,
                    size_t count, kw_poll *poll, bool *everything, kw_error *error);

/* Shows up mistakes in the queries. */
kw_status kw_my_mapping_check(const kw_my_log *log, kw_instant deadline, kw_error *error);

#endif
