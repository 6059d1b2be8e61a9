/* Changes that are written to the log on request. */
#ifndef KW_MYSQL_RECORD_H
#define KW_MYSQL_RECORD_H

#include "change_log.h"

kw_status kw_my_record(const kw_my_log *log, const kw_bytes *keys, size_t count, kw_change change,
                       kw_instant deadline, kw_error *error);

#endif
