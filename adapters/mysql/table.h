/* What every call of the adapter begins with: checked options, and the table's names as SQL. */
#ifndef KW_MYSQL_TABLE_H
#define KW_MYSQL_TABLE_H

#include "database.h"

#include <keyweir/mysql.h>

/* Tells one server from another, and stays the same when it restarts. */
#define KW_MY_SERVER "CONCAT_WS(':', @@hostname, @@port, @@server_id, @@datadir)"

/* `words` knows <schema>, <bare table>, <table>, <schema name>, <table name>, <value> and
 * <condition>. Once the source or feed is open it is only read. */
typedef struct kw_my_table {
    kw_sql_words words;
    kw_sql_options options;
    const char *url;
    const char *schema;
    const char *grant_to;
    const char *quoted;
    kw_my_database *database; /* NULL until kw_my_table_connect */
} kw_my_table;

/* `table` must be zeroed, and must be closed even if these fail. */
kw_status kw_my_table_open(kw_my_table *table, const kw_mysql_options *options, kw_error *error);
kw_status kw_my_table_connect(kw_my_table *table, kw_error *error);
void kw_my_table_close(kw_my_table *table);

/* The table's name for kw_source.table and kw_feed.table, given the value of KW_MY_SERVER. */
const char *kw_my_table_identity(kw_my_table *table, const char *server);

/* Defines a word as a hexadecimal literal, after `prefix`. */
const char *kw_my_hex(kw_sql_words *words, const char *name, const char *prefix, kw_bytes bytes);

/* Defines a word as the texts with `separator` between them. */
const char *kw_my_join(kw_sql_words *words, const char *name, const char *const *texts,
                       size_t count, const char *separator);

/* The first `count` fields of the row that was fetched last, as one key. Several are joined in
 * memory of `words`. Its `data` is NULL if a field is, or if memory ran out. */
kw_bytes kw_my_row_key(kw_sql_words *words, MYSQL_RES *result, char *const *row, size_t count);

#endif
