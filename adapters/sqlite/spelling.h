/* One spelling for all the keys that `column = ?` takes as equal. Thread-safe.
 *
 * Nearly every key is settled here with no lock and no allocation. Two things depend on the version
 * and the platform of SQLite: how it rounds a long or extreme decimal, and what it makes of invalid
 * UTF-8 in a UTF-16 database. For those the speller asks a private, empty database. */
#ifndef KW_SQLITE_SPELLING_H
#define KW_SQLITE_SPELLING_H

#include "column.h"

#include <keyweir/sqlite.h>
#include <pthread.h>
#include <sqlite3.h>

typedef struct kw_sqlite_speller {
    kw_sqlite_equality equality;
    kw_sqlite_binding binding;
    pthread_mutex_t lock; /* over the two below */
    sqlite3 *db;
    sqlite3_stmt *conversion;
} kw_sqlite_speller;

kw_status kw_sqlite_speller_init(kw_sqlite_speller *speller, kw_sqlite_equality equality,
                                 kw_sqlite_binding binding, kw_error *error);
/* Also takes a speller that is zeroed, or whose init failed. */
void kw_sqlite_speller_clear(kw_sqlite_speller *speller);

/* A kw_spell_fn whose context is a speller. */
kw_status kw_sqlite_spell(void *context, kw_bytes key, char *scratch, kw_bytes *canonical);

/* A key that finds a stored value. It points into the value, or into `room`, which has
 * KW_SQLITE_NUMBER_SIZE bytes. KW_ABSENT if no key does; the only failure is KW_ERR_MEMORY. */
kw_status kw_sqlite_key_of_value(kw_sqlite_speller *speller, sqlite3_value *value, char *room,
                                 kw_bytes *key);

/* A blob as it is, NULL as no bytes, and anything else as UTF-8 text. KW_OK or KW_ERR_MEMORY. */
kw_status kw_sqlite_bytes_of_value(sqlite3_value *value, kw_bytes *bytes);

#endif
