/* What the catalog says of the key column, and which spellings follow from that. */
#ifndef KW_POSTGRES_COLUMN_H
#define KW_POSTGRES_COLUMN_H

#include "table.h"

typedef struct kw_pg_column {
    kw_key_kind key_kind;
    kw_spell_fn *spell; /* for KW_KEY_CUSTOM */
    char type[280];     /* what a key is cast to */
    char rules[360];    /* differs whenever a change to the column changes which keys are equal */
    char database[100]; /* names the cluster and the database */
    bool pageable; /* an index yields the keys in order, and their text converts back exactly */
} kw_pg_column;

/* Fails unless this role reads every row, and the column's equality can be reproduced. */
kw_status kw_pg_describe(kw_pg_column *column, const kw_pg_table *table,
                         kw_pg_connection *connection, kw_instant deadline, kw_error *error);

/* Connects, and fails unless the column still has the rules of `known`. Fills `column` anew. */
kw_status kw_pg_reconnect(kw_pg_column *column, const kw_pg_column *known, const kw_pg_table *table,
                          kw_pg_connection *connection, kw_instant deadline, kw_error *error);

#endif
