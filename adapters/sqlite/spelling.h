/* One spelling for all the keys that `column = ?` takes as equal. Thread-safe.
 *
 * Nearly every key is settled here with no lock and no allocation. Three things depend on the
 * version and the platform of SQLite: how it rounds a long or extreme decimal, whether a NUL ends a
 * number, and what it makes of invalid UTF-8 in a UTF-16 database. For those the speller asks a
 * private, empty database. */
#ifndef KW_SQLITE_SPELLING_H
#define KW_SQLITE_SPELLING_H

#include "column.h"

typedef struct kw_sqlite_speller {
    kw_sqlite_equality equality;
    kw_sqlite_binding binding;
    bool number_ends_at_nul; /* newer versions of SQLite take "7\0x" for 7 */
    sqlite3 *db;             /* this and the next are used under kw_sqlite_lock_process */
    sqlite3_stmt *conversion;
} kw_sqlite_speller;

kw_status kw_sqlite_speller_init(kw_sqlite_speller *speller, kw_sqlite_equality equality,
                                 kw_sqlite_binding binding, kw_error *error);
/* Also takes a speller that is zeroed, or whose init failed. */
void kw_sqlite_speller_clear(kw_sqlite_speller *speller);

/* A kw_spell_fn whose context is a speller. */
kw_status kw_sqlite_spell(void *context, kw_bytes key, char *scratch, kw_bytes *canonical);

/* A key that finds a stored value. It points into the value, or into `room`, which has
 * KW_SQLITE_NUMBER_SIZE bytes. KW_ABSENT for a NULL; the only failure is KW_ERR_MEMORY. */
kw_status kw_sqlite_key_of_value(kw_sqlite_speller *speller, sqlite3_value *value, char *room,
                                 kw_bytes *key);

/* A blob as it is, NULL as no bytes, and anything else as UTF-8 text. KW_OK or KW_ERR_MEMORY. */
kw_status kw_sqlite_bytes_of_value(sqlite3_value *value, kw_bytes *bytes);

#endif
