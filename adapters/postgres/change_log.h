/* The triggers and tables that record a table's changes, and how to tell that they are sound.
 * docs/postgres.md describes them; they are a stored format. */
#ifndef KW_POSTGRES_CHANGE_LOG_H
#define KW_POSTGRES_CHANGE_LOG_H

#include "table.h"

/* Start from a zeroed one, and close it at the end, whatever failed. */
typedef struct kw_pg_log {
    kw_pg_table table;
    kw_pg_connection connection;
    const char *install_sql;
} kw_pg_log;

/* Connects only if it must find the schema. Adds these to the table's words:
 *   <changes>, <marks>, <pruned>  the three tables
 *   <lock>     the key of the advisory lock that keeps installers and pruners apart
 *   <problem>  text that says why writes may go unrecorded, or NULL
 *   <shape>    text that changes whenever writes may have gone unrecorded, even if all is well
 * again The last two read only the catalog, so they wait for no lock on the table. */
kw_status kw_pg_log_open(kw_pg_log *log, const kw_postgres_options *options, kw_error *error);
void kw_pg_log_close(kw_pg_log *log);

/* Names this run of the server, and cannot change under a connection. Transaction numbers may be
 * used again after a crash, a restore or a failover. Each of those starts a new postmaster, or,
 * when only a backend crashed, resets the statistics. */
#define KW_PG_RUN                                                                                  \
    "(SELECT concat_ws(' ', oid, extract(epoch FROM pg_postmaster_start_time()),\n"                \
    "      extract(epoch FROM stats_reset))\n"                                                     \
    "    FROM pg_database, pg_stat_archiver WHERE datname = current_database())"

/* A life is a stretch in which every write was recorded, and transaction numbers are comparable. */
#define KW_PG_LIFE(run) "left(encode(sha256(convert_to(" run " || <shape>, 'UTF8')), 'hex'), 32)"

/* The snapshot in which no transaction has committed. */
#define KW_PG_NOTHING_SEEN "3:3:"

#endif
