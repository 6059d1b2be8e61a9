/* What the server's catalog says of a log's tables: whether their writes are being recorded, and a
 * digest that changes whenever some may not have been, or the rows may read differently. */
#ifndef KW_MYSQL_CATALOG_H
#define KW_MYSQL_CATALOG_H

#include "change_log.h"

typedef enum kw_my_depth {
    KW_MY_TRIGGERS_ONLY, /* cheap enough for every poll */
    KW_MY_DEFINITIONS,   /* also the triggers' text, and engines, columns and foreign keys */
    KW_MY_TABLE_IDS /* also InnoDB's ids, which TRUNCATE changes; it takes PROCESS to see them */
} kw_my_depth;

/* Defines <catalog> as one statement about all these logs. It uses <SELECT> first, so expand it
 * as "<SELECT> <catalog>". */
void kw_my_catalog_define(kw_sql_words *words, const kw_my_log *const *logs, size_t count,
                          kw_my_depth depth);

/* Of those rows that concern `log` and that this depth reads. */
uint64_t kw_my_catalog_digest(MYSQL_RES *catalog, const kw_my_log *log, kw_my_depth depth);

/* Reads the catalog as deeply as the account may, and says how deep that was. */
kw_status kw_my_catalog_read(kw_my_reply *reply, kw_my_depth *depth, const kw_my_log *log,
                             kw_instant deadline, kw_error *error);

/* The rest need a depth of at least KW_MY_DEFINITIONS. */

/* Fails if triggers could not see every write to these tables, so that installing would not help.
 */
kw_status kw_my_catalog_check_tables(MYSQL_RES *catalog, const kw_my_log *log, kw_error *error);

/* The same, and fails with KW_ERR_IO if a trigger is not in place. */
kw_status kw_my_catalog_check(MYSQL_RES *catalog, const kw_my_log *log, kw_error *error);

bool kw_my_catalog_has_trigger(MYSQL_RES *catalog, const kw_my_log *log,
                               const kw_my_watched *watched, const kw_my_trigger *trigger);

/* The value of KW_MY_SERVER. */
const char *kw_my_catalog_server(MYSQL_RES *catalog);

void kw_my_catalog_list_unseen(MYSQL_RES *catalog, const kw_my_log *log, kw_feed_status *status);

#endif
