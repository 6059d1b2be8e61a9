/* A caller's options, checked and copied. */
#ifndef KW_SQLITE_TABLE_H
#define KW_SQLITE_TABLE_H

#include <keyweir/sqlite.h>

/* The strings belong to SQLite's allocator, like all the SQL that is built from them. */
typedef struct kw_sqlite_table {
    kw_sqlite_options options; /* with defaults filled in, and its strings NULL */
    char *path;                /* absolute, so that it survives a chdir; NULL if none was given */
    char *name;                /* in lower case, since SQLite's names ignore case */
    char *key;                 /* likewise */
    char *value;               /* may be NULL */
    char *condition;           /* may be NULL */
} kw_sqlite_table;

/* Clear the table afterwards, even if this fails. */
kw_status kw_sqlite_table_init(kw_sqlite_table *table, const kw_sqlite_options *options,
                               kw_error *error);
void kw_sqlite_table_clear(kw_sqlite_table *table);

static inline kw_status kw_sqlite_out_of_memory(kw_error *error) {
    kw_fail(error, KW_ERR_MEMORY, "SQLite: out of memory");
    return KW_ERR_MEMORY;
}

static inline char kw_sqlite_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

#endif
