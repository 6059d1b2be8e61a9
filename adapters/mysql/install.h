/* Creating and repairing the feed's objects. */
#ifndef KW_MYSQL_INSTALL_H
#define KW_MYSQL_INSTALL_H

#include "change_log.h"

/* Each statement waits up to `patience` seconds for the table, and its writers wait behind that. */
kw_status kw_my_install(const kw_my_log *log, int patience, kw_instant deadline, kw_error *error);

enum { KW_MY_INSTALL_PATIENCE = 5 };

#endif
