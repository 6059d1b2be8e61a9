/* Which stored tables the caller's SQL really reads. */
#ifndef KW_POSTGRES_READS_H
#define KW_POSTGRES_READS_H

#include "table.h"

/* The texts belong to the table's words. */
typedef struct kw_pg_reads {
    /* Where the key is stored, also if the table is a view. NULL if that cannot be told. */
    const char *table;
    const char *key;
    const char *undeclared; /* the tables that no trigger is asked to watch, or NULL for none */
} kw_pg_reads;

/* Also shows up mistakes in the value, the condition and the dependencies' queries. Defines
 * <value>, and <rows>, which is the FROM and WHERE of a load but for its key. */
kw_status kw_pg_reads_find(kw_pg_reads *reads, kw_pg_table *table, kw_pg_connection *connection,
                           kw_instant deadline, kw_error *error);

/* Fails unless each dependency's query runs, and gives a column for each part of the key. */
kw_status kw_pg_check_mappings(kw_pg_table *table, kw_pg_connection *connection,
                               kw_instant deadline, kw_error *error);

#endif
