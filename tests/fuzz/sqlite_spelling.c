/* The input is a byte that picks a column, a key to store, a '|', and a key to look for. The two
 * must get the same spelling exactly if SQLite finds the one by the other. */
#include "sqlite/number.h"
#include "sqlite/spelling.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *definition;
    kw_sqlite_equality equality;
} columns[] = {
    {"(id INTEGER PRIMARY KEY)", {KW_SQLITE_ROWIDS, KW_SQLITE_BINARY, false}},
    {"(id INT PRIMARY KEY) STRICT", {KW_SQLITE_INTEGERS, KW_SQLITE_BINARY, false}},
    {"(id INT COLLATE NOCASE UNIQUE)", {KW_SQLITE_MIXED_NUMBERS, KW_SQLITE_NOCASE, false}},
    {"(id REAL COLLATE RTRIM)", {KW_SQLITE_MIXED_NUMBERS, KW_SQLITE_RTRIM, false}},
    {"(id TEXT COLLATE NOCASE)", {KW_SQLITE_NO_NUMBERS, KW_SQLITE_NOCASE, true}},
    {"(id COLLATE RTRIM UNIQUE)", {KW_SQLITE_NO_NUMBERS, KW_SQLITE_RTRIM, true}},
    {"(id NUMERIC)", {KW_SQLITE_MIXED_NUMBERS, KW_SQLITE_BINARY, true}},
};

enum { COLUMNS = sizeof columns / sizeof *columns };

typedef struct subject {
    sqlite3 *db;
    sqlite3_stmt *insert, *find, *list;
    kw_sqlite_speller speller;
} subject;

static subject *subject_for(size_t column) {
    static subject subjects[COLUMNS];
    subject *it = &subjects[column];
    if (it->db == NULL) {
        kw_sqlite_equality equality = columns[column].equality;
        sqlite3_open(":memory:", &it->db);
        char *sql = sqlite3_mprintf("PRAGMA encoding = 'UTF-%d'; CREATE TABLE t%s",
                                    equality.utf16 ? 16 : 8, columns[column].definition);
        sqlite3_exec(it->db, sql, NULL, NULL, NULL);
        sqlite3_free(sql);
        sqlite3_prepare_v2(it->db, "INSERT INTO t VALUES (?1)", -1, &it->insert, NULL);
        sqlite3_prepare_v2(it->db, "SELECT 1 FROM t WHERE id = ?1", -1, &it->find, NULL);
        sqlite3_prepare_v2(it->db, "DELETE FROM t RETURNING id", -1, &it->list, NULL);
        kw_status status = kw_sqlite_speller_init(&it->speller, equality, 0, NULL);
        assert(status == KW_OK && it->list != NULL);
    }
    return it;
}

static bool gives_a_row(sqlite3_stmt *statement, kw_bytes key) {
    sqlite3_bind_text(statement, 1, key.data, (int)key.length, SQLITE_TRANSIENT);
    bool row = sqlite3_step(statement) == SQLITE_ROW;
    sqlite3_reset(statement);
    return row;
}

typedef struct spelling {
    kw_status status;
    kw_bytes text;
    char *scratch;
} spelling;

static spelling spell(subject *it, kw_bytes key) {
    spelling made = {.scratch = malloc(key.length + KW_SPELL_SLACK)};
    made.status = kw_sqlite_spell(&it->speller, key, made.scratch, &made.text);
    return made;
}

static bool are_same(const spelling *one, const spelling *other) {
    return one->status == KW_OK && other->status == KW_OK &&
           one->text.length == other->text.length &&
           memcmp(one->text.data, other->text.data, one->text.length) == 0;
}

static void compare(subject *it, kw_bytes stored, kw_bytes wanted) {
    gives_a_row(it->insert, stored);
    bool found = gives_a_row(it->find, wanted);
    spelling asked = spell(it, wanted);
    /* Only invalid UTF-8 that outgrows the scratch may fail. */
    assert(asked.status >= 0 || (asked.status == KW_ERR_INVALID && it->speller.equality.utf16));
    if (asked.status == KW_OK) {
        spelling again = spell(it, asked.text);
        assert(are_same(&asked, &again) && gives_a_row(it->find, asked.text) == found);
        free(again.scratch);
    }
    while (sqlite3_step(it->list) == SQLITE_ROW) {
        char room[KW_SQLITE_NUMBER_SIZE];
        kw_bytes key;
        kw_status status =
            kw_sqlite_key_of_value(&it->speller, sqlite3_column_value(it->list, 0), room, &key);
        assert(status == KW_OK);
        spelling listed = spell(it, key);
        assert(asked.status < 0 || are_same(&asked, &listed) == found);
        free(listed.scratch);
    }
    sqlite3_reset(it->list);
    free(asked.scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *bar = size > 1 ? memchr(data + 1, '|', size - 1) : NULL;
    if (bar != NULL) {
        kw_bytes stored = {data + 1, (size_t)(bar - data - 1)};
        kw_bytes wanted = {bar + 1, size - stored.length - 2};
        compare(subject_for(data[0] % COLUMNS), stored, wanted);
        compare(subject_for(data[0] % COLUMNS), wanted, wanted);
    }
    return 0;
}
