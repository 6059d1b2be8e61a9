/* What the schema says about the key column. */
#ifndef KW_SQLITE_COLUMN_H
#define KW_SQLITE_COLUMN_H

#include <keyweir/base.h>

/* Which numbers a key that is bound as text can match. Each kind includes those before it. */
typedef enum kw_sqlite_numbers {
    KW_SQLITE_NO_NUMBERS,   /* TEXT or BLOB affinity */
    KW_SQLITE_ROWIDS,       /* the column holds nothing else */
    KW_SQLITE_INTEGERS,     /* likewise, in a STRICT table */
    KW_SQLITE_MIXED_NUMBERS /* integers and reals, beside text that is no number */
} kw_sqlite_numbers;

typedef enum kw_sqlite_collation {
    KW_SQLITE_BINARY,
    KW_SQLITE_NOCASE,
    KW_SQLITE_RTRIM
} kw_sqlite_collation;

/* All that decides which spellings are equal. Zero where the options decide instead. */
typedef struct kw_sqlite_equality {
    kw_sqlite_numbers numbers;
    kw_sqlite_collation collation;
    bool utf16;
} kw_sqlite_equality;

typedef struct kw_sqlite_column {
    kw_sqlite_equality equality;
    bool in_ordinary_table; /* not in a view or a virtual table */
    bool indexed;           /* it can be read in order without sorting */
} kw_sqlite_column;

struct kw_sqlite_connection;

/* Fills connection->column. Fails if the column is missing, if its equality is not built in, or if
 * it is no longer the one that the connection expects. */
kw_status kw_sqlite_inspect_column(struct kw_sqlite_connection *connection, kw_error *error);

#endif
