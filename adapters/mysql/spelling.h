/* The kw_spell_fn of each type of key that is not text. None uses its context. */
#ifndef KW_MYSQL_SPELLING_H
#define KW_MYSQL_SPELLING_H

#include <keyweir/source.h>

/* As KW_KEY_INT64 and KW_KEY_UINT64 spell, over the range of both. The server would also find row 7
 * for "7abc" and row 0 for "abc", which is no reason to let junk through. */
kw_status kw_my_spell_integer(void *context, kw_bytes key, char *scratch, kw_bytes *canonical);

/* MariaDB's UUID: either case, and hyphens anywhere but at the ends. */
kw_status kw_my_spell_uuid(void *context, kw_bytes key, char *scratch, kw_bytes *canonical);

#endif
