/* Finds tables that the caller's SQL reads, and that `depends_on` does not name. */
#ifndef KW_MYSQL_UNDECLARED_H
#define KW_MYSQL_UNDECLARED_H

#include "table.h"

/* Sets `sentence` to one that names them, in memory of `words`, or to NULL. It sees those of the
 * table's own database, and does not look into stored functions. */
kw_status kw_my_find_undeclared(const char **sentence, const kw_my_table *table,
                                kw_sql_words *words, kw_error *error);

#endif
