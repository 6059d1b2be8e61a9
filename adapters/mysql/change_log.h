/* The feed's objects in the database: their names, and the SQL that makes them.
 *
 * Triggers insert into <changes>. Its ids say nothing of the order of commits, and a hole among
 * them cannot be told from a slow transaction. So the order is made afterwards: any guard may move
 * the committed rows that it has read into one row of <batches>, which takes the next number. */
#ifndef KW_MYSQL_CHANGE_LOG_H
#define KW_MYSQL_CHANGE_LOG_H

#include "table.h"

enum { KW_MY_TRIGGERS = 3 };

typedef struct kw_my_trigger {
    const char *name;
    const char *body;
    const char *drop_sql;
    const char *create_sql;
} kw_my_trigger;

/* A table with triggers: the guarded one, or a dependency. */
typedef struct kw_my_watched {
    const char *schema;
    const char *name;
    const char *quoted;
    const char *const *columns; /* what its triggers read */
    size_t column_count;
    const char *query; /* optional: maps their values to keys */
    uint32_t origin;   /* marks its rows in the log: 0 for the guarded table */
    kw_my_trigger triggers[KW_MY_TRIGGERS];
} kw_my_watched;

/* The table's words also know <changes>, <bare changes>, <batches> and <feed name>. */
typedef struct kw_my_log {
    kw_my_table table;
    const char *name;       /* of <changes>, without quotes */
    kw_my_watched *watched; /* the guarded table first */
    size_t watched_count;
    const char *create_sql; /* of the two tables */
    const char *renew_sql;  /* makes every earlier cursor a gap */
    const char *grant_sql;  /* empty without `grant_to` */
} kw_my_log;

/* Does not connect. `log` must be zeroed, and its table must be closed even if this fails. */
kw_status kw_my_log_open(kw_my_log *log, const kw_mysql_options *options, kw_error *error);

/* The same, and then kw_my_table_connect. */
kw_status kw_my_log_connect(kw_my_log *log, const kw_mysql_options *options, kw_error *error);

#endif
