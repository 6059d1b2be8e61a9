/* A SQLite table as a source, and its triggers as a feed. */
#ifndef KEYWEIR_SQLITE_H
#define KEYWEIR_SQLITE_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

typedef struct kw_sqlite_options {
    size_t size;
    const char *path;
    const char *table;
    const char *key_column;
    const char *value_expression; /* SQL over the row; never build it from users' text */
    const char *row_condition;    /* optional SQL: rows that fail it are absent */
    kw_spell_fn *spell;           /* optional: for a column whose equality is not built in */
    void *spell_context;
    uint32_t max_connections; /* 16 */
    uint32_t max_idle;        /* connections kept open while unused: max_connections */
    kw_duration max_wait;     /* for a free connection: until the deadline */
    bool keep_installed;      /* the feed installs its triggers, and puts lost ones back */
    kw_duration retention;    /* of the change log: 1 h */
} kw_sqlite_options;

#define KW_SQLITE_OPTIONS_INIT KW_INIT(kw_sqlite_options)

KW_API kw_status kw_sqlite_source_open(kw_source **source, const kw_sqlite_options *options,
                                       kw_error *error);
KW_API kw_status kw_sqlite_feed_open(kw_feed **feed, const kw_sqlite_options *options,
                                     kw_error *error);

KW_API kw_status kw_sqlite_feed_install(const kw_sqlite_options *options, kw_error *error);
KW_API kw_status kw_sqlite_feed_uninstall(const kw_sqlite_options *options, kw_error *error);
/* What install would run, for a migration. Free it with free. */
KW_API kw_status kw_sqlite_feed_sql(char **sql, const kw_sqlite_options *options, kw_error *error);

KW_END_DECLS

#endif
