/* Keys on their way between the guard, which joins their parts, and the server, which does not. */
#ifndef KW_POSTGRES_KEYS_H
#define KW_POSTGRES_KEYS_H

#include "table.h"

/* A key's parts. False if no row can have it: it has the wrong number of them, or it has a NUL,
 * which no text of the server's holds and at which the server would stop reading. */
bool kw_pg_split(kw_bytes key, kw_bytes *parts, size_t count);

/* Makes those parts the query's parameters. They are copies, which belong to `words`. */
bool kw_pg_bind(kw_pg_query *query, kw_sql_words *words, kw_bytes key, size_t count);

/* An array literal with one part of each key, or NULL for a key that cannot be split. The literal
 * belongs to `words`. */
const char *kw_pg_array(kw_sql_words *words, const kw_bytes *keys, size_t count, size_t part,
                        size_t parts);

/* Defines <texts>, which selects the columns as text, and <whole>, which is true of rows that have
 * a key that a lookup could name. <source> must name where the columns come from. */
void kw_pg_define_texts(kw_sql_words *words, const kw_pg_table *table, const char *const *columns,
                        size_t count);

typedef kw_status kw_pg_key_fn(void *context, kw_bytes key);

/* Hands over the key of each row of such a selection, until that fails. */
kw_status kw_pg_each_key(const PGresult *rows, kw_pg_key_fn *take, void *context, kw_error *error);

#endif
