/* A caller's options, checked and copied. */
#ifndef KW_SQLITE_TABLE_H
#define KW_SQLITE_TABLE_H

#include "common/sql/options.h"

#include <keyweir/sqlite.h>

typedef struct kw_sqlite_table {
    kw_sql_words words;        /* owns the strings */
    kw_sqlite_options options; /* with defaults filled in; use the strings below, not its own */
    const char *path;          /* absolute, so that it survives a chdir; NULL if none was given */
    const char *name;          /* in lower case, since SQLite's names ignore case */
    const char *key;           /* likewise */
    const char *value;         /* may be NULL */
    const char *condition;     /* may be NULL */
} kw_sqlite_table;

/* Clear the table afterwards, even if this fails. */
kw_status kw_sqlite_table_init(kw_sqlite_table *table, const kw_sqlite_options *options,
                               kw_error *error);
void kw_sqlite_table_clear(kw_sqlite_table *table);

static inline char kw_sqlite_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

#endif
