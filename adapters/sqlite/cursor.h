/* A place in one life of one change log. Guards save it, so its format is kept: docs/sqlite.md. */
#ifndef KW_SQLITE_CURSOR_H
#define KW_SQLITE_CURSOR_H

#include <keyweir/base.h>

typedef struct kw_sqlite_cursor {
    int64_t seq;    /* of the last entry that was read */
    int64_t tag;    /* of that entry: random, so a log that was restored and regrew has another */
    int64_t schema; /* see kw_sqlite_schema_epoch */
    int64_t inode;  /* of the database file */
} kw_sqlite_cursor;

enum { KW_SQLITE_CURSOR_LENGTH = 7 + 4 * 17 };

/* Writes KW_SQLITE_CURSOR_LENGTH bytes and a NUL. */
void kw_sqlite_cursor_write(const kw_sqlite_cursor *cursor, char *text);
/* False unless the text is exactly what `write` gives for some cursor. */
bool kw_sqlite_cursor_parse(kw_sqlite_cursor *cursor, kw_bytes text);

#endif
