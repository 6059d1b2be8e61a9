/* A SQLite table as a source, and its triggers as a feed. Needs SQLite 3.37 or later. */
#ifndef KEYWEIR_SQLITE_H
#define KEYWEIR_SQLITE_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

/* The source answers as `WHERE key_column = ?` does, with the key bound in this way. */
typedef enum kw_sqlite_binding {
    KW_SQLITE_BIND_TEXT = 0,    /* finds text, and numbers in a column of numeric affinity */
    KW_SQLITE_BIND_INTEGER = 1, /* for integers in an untyped column; keys are KW_KEY_INT64 */
    KW_SQLITE_BIND_BLOB = 2     /* for keys stored as blobs; keys are KW_KEY_BYTES */
} kw_sqlite_binding;

/* Give a guard's source and feed the same options. */
typedef struct kw_sqlite_options {
    size_t size;
    const char *path;  /* of a file that exists; not a URI */
    const char *table; /* this and the next are names, not SQL: do not quote them */
    const char *key_column;
    const char *value_expression; /* SQL over the row; never build it from users' text */
    const char *row_condition;    /* optional SQL: rows that fail it are absent */
    kw_spell_fn *spell;           /* optional: for a column whose equality is not built in */
    void *spell_context;
    uint32_t max_connections;  /* for loads: 16. A scan and a feed each have one more */
    uint32_t max_idle;         /* connections kept open while unused: max_connections */
    kw_duration max_wait;      /* for a free connection: until the deadline */
    bool keep_installed;       /* the feed installs its triggers, and puts lost ones back */
    kw_duration retention;     /* of the change log: 1 h */
    kw_sqlite_binding binding; /* KW_SQLITE_BIND_TEXT */
    uint32_t reserved_;        /* leave it zero */
} kw_sqlite_options;

#define KW_SQLITE_OPTIONS_INIT KW_INIT(kw_sqlite_options)

/* Every call here waits up to 10 s for a locked database. */

/* Fails, naming the cause, if the file, table or column is missing, if the SQL is wrong, or if keys
 * compare in a way that only `spell` can tell. Without a `value_expression` the source has no
 * `load`, and serves only kw_check. Close it with kw_source_close. */
KW_API kw_status kw_sqlite_source_open(kw_source **source, const kw_sqlite_options *options,
                                       kw_error *error);
/* Fails if the triggers are not installed, unless `keep_installed` is set. The feed writes to the
 * database to prune its log. Close it with kw_feed_close. */
KW_API kw_status kw_sqlite_feed_open(kw_feed **feed, const kw_sqlite_options *options,
                                     kw_error *error);

/* Creates the change log and its triggers. Changes nothing if they are intact. */
KW_API kw_status kw_sqlite_feed_install(const kw_sqlite_options *options, kw_error *error);
/* Drops whatever is left of them, even if the table is gone. */
KW_API kw_status kw_sqlite_feed_uninstall(const kw_sqlite_options *options, kw_error *error);
/* What install would run, for a migration. Needs only `table` and `key_column`, and opens no file.
 * Free it with free. */
KW_API kw_status kw_sqlite_feed_sql(char **sql, const kw_sqlite_options *options, kw_error *error);

KW_END_DECLS

#endif
