#include "column.h"

#include "connection.h"

enum { IS_ORDINARY, IS_STRICT, IS_UTF16, HAS_COLUMN, HAS_KEY_INDEX };

static const char table_sql[] =
    "SELECT type IN ('table', 'shadow'), strict,"
    " (SELECT encoding <> 'UTF-8' FROM pragma_encoding),"
    " EXISTS (SELECT 1 FROM pragma_table_xinfo(?1) WHERE name = ?2 COLLATE NOCASE)"
    "  OR (?2 IN ('rowid', 'oid', '_rowid_') AND NOT wr AND type <> 'view'),"
    " EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')"
    " FROM pragma_table_list(?1) WHERE schema = 'main'";

static const char index_sql[] =
    "SELECT 1 FROM pragma_index_list(?1) AS list, pragma_index_xinfo(list.name) AS part"
    " WHERE NOT list.partial AND part.seqno = 0"
    " AND part.name = ?2 COLLATE NOCASE AND part.coll = ?3 COLLATE NOCASE";

static const char declared_sql[] =
    "SELECT 1 FROM pragma_table_xinfo(?1) WHERE name = ?2 COLLATE NOCASE";

static bool mentions(const char *type, const char *pattern) {
    return sqlite3_strlike(pattern, type, 0) == 0;
}

/* By the rules of "Determination of column affinity" in SQLite's manual. */
static kw_sqlite_numbers numbers_of_type(const char *type, bool strict) {
    if (mentions(type, "%INT%")) {
        return strict ? KW_SQLITE_INTEGERS : KW_SQLITE_MIXED_NUMBERS;
    }
    bool text = mentions(type, "%CHAR%") || mentions(type, "%CLOB%") || mentions(type, "%TEXT%");
    bool none = mentions(type, "%BLOB%") || (strict && mentions(type, "ANY"));
    return text || none ? KW_SQLITE_NO_NUMBERS : KW_SQLITE_MIXED_NUMBERS;
}

static kw_status refuse(const kw_sqlite_table *table, const char *why, const char *detail,
                        kw_error *error) {
    return kw_fail(error, KW_ERR_UNSUPPORTED,
                   "SQLite %s: cannot tell which spellings of %s.%s are equal, because %s%s; "
                   "supply `spell`",
                   table->path, table->name, table->key, why, detail);
}

static kw_status read_collation(kw_sqlite_connection *connection, const char *name,
                                kw_error *error) {
    static const char *const built_in[] = {
        [KW_SQLITE_BINARY] = "BINARY", [KW_SQLITE_NOCASE] = "NOCASE", [KW_SQLITE_RTRIM] = "RTRIM"};
    for (unsigned i = 0; i < sizeof built_in / sizeof *built_in; i++) {
        if (sqlite3_stricmp(name, built_in[i]) == 0) {
            connection->column.equality.collation = (kw_sqlite_collation)i;
            return KW_OK;
        }
    }
    return refuse(connection->table, "it has the collation ", name, error);
}

static kw_status inspect_declaration(kw_sqlite_connection *connection, sqlite3_stmt *facts,
                                     kw_error *error) {
    const kw_sqlite_table *table = connection->table;
    const char *type;
    const char *collation;
    int in_primary_key;
    int code = sqlite3_table_column_metadata(connection->db, "main", table->name, table->key, &type,
                                             &collation, NULL, &in_primary_key, NULL);
    if (code != SQLITE_OK) {
        return kw_sqlite_fail(connection, code, error);
    }
    sqlite3_stmt *row;
    const char *names[] = {table->name, table->key, collation, NULL};
    kw_status declared = kw_sqlite_query(connection, declared_sql, names, &row, error);
    kw_status indexed =
        declared < 0 ? declared : kw_sqlite_query(connection, index_sql, names, &row, error);
    if (indexed < 0) {
        return indexed;
    }
    /* Every primary key but the rowid has an index. */
    bool is_rowid =
        declared == KW_ABSENT || (in_primary_key && !sqlite3_column_int(facts, HAS_KEY_INDEX));
    kw_sqlite_column *column = &connection->column;
    column->indexed = is_rowid || indexed == KW_OK;

    if (table->options.spell != NULL || table->options.binding != KW_SQLITE_BIND_TEXT) {
        return KW_OK;
    }
    if (is_rowid) {
        column->equality.numbers = KW_SQLITE_ROWIDS;
        return KW_OK;
    }
    if (type != NULL) {
        column->equality.numbers = numbers_of_type(type, sqlite3_column_int(facts, IS_STRICT));
    }
    column->equality.utf16 = sqlite3_column_int(facts, IS_UTF16);
    return read_collation(connection, collation, error);
}

/* Spellings made for mixed numbers stay right when the column comes to hold only integers. */
static bool still_holds(const kw_sqlite_equality *old, const kw_sqlite_equality *now) {
    if (now->numbers == KW_SQLITE_ROWIDS || now->numbers == KW_SQLITE_INTEGERS) {
        return old->numbers >= now->numbers;
    }
    return old->numbers == now->numbers && old->collation == now->collation &&
           old->utf16 == now->utf16;
}

kw_status kw_sqlite_inspect_column(kw_sqlite_connection *connection, kw_error *error) {
    const kw_sqlite_table *table = connection->table;
    sqlite3_stmt *facts;
    const char *names[] = {table->name, table->key, NULL};
    kw_status status = kw_sqlite_query(connection, table_sql, names, &facts, error);
    if (status == KW_ABSENT) {
        return kw_fail(error, KW_ERR_IO, "SQLite %s: no such table: %s", table->path, table->name);
    }
    if (status != KW_OK) {
        return status;
    }
    if (!sqlite3_column_int(facts, HAS_COLUMN)) {
        return kw_fail(error, KW_ERR_IO, "SQLite %s: no such column: %s.%s", table->path,
                       table->name, table->key);
    }
    kw_sqlite_column *column = &connection->column;
    *column = (kw_sqlite_column){.in_ordinary_table = sqlite3_column_int(facts, IS_ORDINARY)};
    if (column->in_ordinary_table) {
        status = inspect_declaration(connection, facts, error);
    } else if (table->options.spell == NULL) {
        status = refuse(table, "it is in a view or a virtual table", "", error);
    }
    if (status == KW_OK && connection->expected != NULL &&
        !still_holds(connection->expected, &column->equality)) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "SQLite %s: the type, collation or encoding of %s.%s has changed, and with "
                       "it which keys are equal; open the source, feed and guard again",
                       table->path, table->name, table->key);
    }
    return status;
}
