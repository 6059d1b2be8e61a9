/* The options, and the table that they name. */
#ifndef KW_POSTGRES_TABLE_H
#define KW_POSTGRES_TABLE_H

#include "common/sql/words.h"
#include "connection.h"

#include <keyweir/postgres.h>

/* The settings that the text of a key depends on, fixed so that scans and triggers agree. Each
 * clause ends with `end`. */
#define KW_PG_PLAIN_OUTPUT(end)                                                                    \
    "SET DateStyle = ISO" end "SET IntervalStyle = postgres" end "SET TimeZone = UTC" end          \
    "SET extra_float_digits = 1" end "SET bytea_output = hex" end

/* Start from a zeroed one, and free its words at the end, whatever failed. */
typedef struct kw_pg_table {
    kw_postgres_options options; /* checked, with defaults; its strings are among the words */
    kw_sql_words words;
    const char *quoted; /* <table> */
} kw_pg_table;

kw_status kw_pg_table_init(kw_pg_table *table, const kw_postgres_options *options, kw_error *error);

/* Settles options.schema for good, using `connection` only if that was not given. Defines <schema>,
 * <table> and <key> for SQL, and <schema name>, <table name> and <key name> as literals. */
kw_status kw_pg_table_locate(kw_pg_table *table, kw_pg_connection *connection, kw_instant deadline,
                             kw_error *error);

#endif
