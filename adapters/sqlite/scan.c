/* Returning a row from sqlite3_step costs more than reading it, so a page is a single step:
 *
 *     SELECT key FROM table WHERE key > ?1 AND keyweir_overflows(key) ORDER BY key LIMIT 1
 *
 * The function puts keys into the page until it is full. The one result is the least key that did
 * not fit, so every lesser key is in the page, in whatever order SQLite visited the rows. That key
 * is added too, and the next page begins after it. The lock is gone before a page is delivered.
 *
 * Hopping over a page's rows, unread, is several times quicker still. That is enough for a count,
 * and for rowids with no holes: if the hop lands as far on as it is long, every number is a key. */
#include "scan.h"

#include "reads.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE_ROWS = 8192, PAGE_BYTES = 1 << 20 };

/* A page is a run of words. An integer takes one; any other key takes TEXT_FOLLOWS, its length, and
 * its bytes. The integer that looks like the mark goes as text. */
#define TEXT_FOLLOWS INT64_MIN

/* clang-format off */
static const char page_sql[] =
    "SELECT <key> FROM <table>\n"
    "WHERE <bound> AND keyweir_overflows(<key><wanted>)\n"
    "ORDER BY <key> LIMIT 1";

static const char hop_sql[] =
    "SELECT <key> FROM <table>\n"
    "WHERE <key> > ?1\n"
    "ORDER BY 1 LIMIT 1 OFFSET <page rows>";
/* clang-format on */

typedef struct pager {
    kw_sqlite_connection connection;
    const kw_sqlite_table *table;
    kw_sqlite_keys *keys;
    size_t parts;

    /* These follow from the schema. */
    kw_sql_words sql;
    const char *first_sql;
    const char *next_sql;
    const char *hop_sql; /* NULL if each row must be read */
    bool indexed;        /* the keys can be read in order without sorting */
    bool by_rowid;

    bool had_no_holes; /* the previous page: then a hop is worth trying */
    /* The key that ended the previous page; NULLs before the first page and after the last. */
    sqlite3_value *last_key[KW_MAX_KEY_COLUMNS];
    bool counting;
    uint64_t count;
    size_t rows; /* visited for this page */
    kw_sqlite_key_room room;
    int64_t *words;
    size_t used;
    size_t capacity;
} pager;

static size_t words_for(size_t bytes) {
    return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
}

static bool make_room(pager *page, size_t words) {
    if (page->capacity - page->used >= words) {
        return true;
    }
    size_t capacity = 2 * page->capacity + words + PAGE_ROWS;
    int64_t *grown = realloc(page->words, capacity * sizeof *grown);
    if (grown != NULL) {
        page->words = grown;
        page->capacity = capacity;
    }
    return grown != NULL;
}

static bool keep_as_text(pager *page, sqlite3_value *const *values) {
    for (size_t i = 0; i < page->parts; i++) {
        const bool is_blob = sqlite3_value_type(values[i]) == SQLITE_BLOB;
        if (is_blob != (page->keys->rules.binding[i] == KW_SQLITE_BIND_BLOB)) {
            return true; /* no key finds it, since a blob equals nothing else */
        }
    }
    kw_bytes key;
    kw_status status = kw_sqlite_key_of_values(page->keys, values, page->parts, &page->room, &key);
    if (status != KW_OK || !make_room(page, 2 + words_for(key.length))) {
        return status == KW_ABSENT;
    }
    page->words[page->used++] = TEXT_FOLLOWS;
    page->words[page->used++] = (int64_t)key.length;
    memcpy(page->words + page->used, key.data, key.length);
    page->used += words_for(key.length);
    return true;
}

/* False if memory ran out. */
static inline bool keep(pager *page, sqlite3_value *const *values) {
    if (page->counting) {
        page->count++;
        return true;
    }
    const bool is_integer = page->parts == 1 && sqlite3_value_type(values[0]) == SQLITE_INTEGER;
    const int64_t word = is_integer ? sqlite3_value_int64(values[0]) : TEXT_FOLLOWS;
    if (word == TEXT_FOLLOWS ||
        (word < 0 && page->keys->spellers[0].binding == KW_SQLITE_BIND_UNSIGNED)) {
        return keep_as_text(page, values);
    }
    if (!make_room(page, 1)) {
        return false;
    }
    page->words[page->used++] = word;
    return true;
}

/* Without an index, every page would read the whole table, as every load does. So it is one page.
 * Paging by rowid instead would miss a key that REPLACE or VACUUM moves. */
static bool is_full(const pager *page) {
    return (page->rows >= PAGE_ROWS || page->used >= words_for(PAGE_BYTES)) && page->indexed;
}

/* keyweir_overflows(parts of the key... [, wanted]). Its result is NULL unless it sets one. */
static void overflows(sqlite3_context *call, int count, sqlite3_value **arguments) {
    pager *page = sqlite3_user_data(call);
    if (is_full(page)) {
        sqlite3_result_int(call, true);
        return;
    }
    page->rows++;
    if (((size_t)count == page->parts || sqlite3_value_int(arguments[count - 1])) &&
        !keep(page, arguments)) {
        sqlite3_result_error_nomem(call);
    }
}

/* With an index this reads one row. Without one it sorts, which SQLite counts. */
static kw_status look_for_index(pager *page, kw_error *error) {
    const char *sql =
        kw_sql_expand(&page->sql, NULL, "SELECT 1 FROM <table> ORDER BY <key> LIMIT 1");
    sqlite3_stmt *statement;
    kw_status status = kw_sql_words_check(&page->sql, error);
    if (status == KW_OK) {
        status = kw_sqlite_query(&page->connection, sql, NULL, &statement, error);
    }
    page->indexed =
        status == KW_OK && sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_SORT, true) == 0;
    return status == KW_ABSENT ? KW_OK : status;
}

static void write_sql(pager *page, bool conditional) {
    const char *const *columns = page->table->options.key_columns;
    kw_sql_words *sql = &page->sql;
    kw_sql_expand(sql, "wanted", conditional ? ", CASE WHEN <condition> THEN 1 END" : "");
    kw_sql_list(sql, "last", columns, page->parts, "?<n>", ", ");
    kw_sql_format(sql, "page rows", "%d", PAGE_ROWS);
    if (page->parts == 1) {
        kw_sql_expand(sql, "bound", "<key> NOTNULL");
    } else {
        kw_sql_list(sql, "bound", columns, page->parts, "<column> NOTNULL", " AND ");
    }
    page->first_sql = kw_sql_expand(sql, NULL, page_sql);
    kw_sql_expand(sql, "bound", page->parts == 1 ? "<key> > ?1" : "(<key>) > (<last>) AND <bound>");
    page->next_sql = kw_sql_expand(sql, NULL, page_sql);
    page->hop_sql = conditional || page->parts > 1 ? NULL : kw_sql_expand(sql, NULL, hop_sql);
}

/* The scan may leave out a row that fails the condition only if nothing but a write to that row can
 * make it pass. One that waits for a time, or for another table, must stay in the filter. */
static kw_status adopt_connection(pager *page, kw_error *error) {
    kw_sqlite_connection *connection = &page->connection;
    kw_sql_words_free(&page->sql);
    page->indexed = false;
    kw_sqlite_key_rules rules;
    kw_sqlite_reach reach = KW_SQLITE_READS_ANYTHING;
    kw_status status =
        kw_sqlite_inspect_key(connection, page->table, &page->keys->rules, &rules, error);
    if (status == KW_OK && rules.in_ordinary_table) {
        status = kw_sqlite_reach_of_condition(connection, page->table, &reach, error);
    }
    if (status == KW_OK && rules.in_ordinary_table) {
        status = look_for_index(page, error);
    }
    if (status != KW_OK) {
        return status;
    }
    page->by_rowid = page->parts == 1 && rules.equality[0].numbers == KW_SQLITE_ROWIDS;
    write_sql(page, page->table->options.row_condition != NULL && reach == KW_SQLITE_READS_OWN_ROW);
    connection->adopted =
        !page->sql.failed && sqlite3_create_function(connection->db, "keyweir_overflows", -1,
                                                     SQLITE_UTF8 | SQLITE_DIRECTONLY, page,
                                                     overflows, NULL, NULL) == SQLITE_OK;
    return connection->adopted ? KW_OK : kw_sql_out_of_memory(error);
}

/* Runs one of the three statements, each of which gives the key that ends a page, or no row. */
static kw_status find_end(pager *page, const char *sql, sqlite3_value **end, kw_error *error) {
    sqlite3_stmt *statement;
    kw_status status = kw_sqlite_prepare(&page->connection, sql, &statement, error);
    if (status != KW_OK) {
        return status;
    }
    for (size_t i = 0; i < page->parts && page->last_key[i] != NULL; i++) {
        if (sqlite3_bind_value(statement, (int)i + 1, page->last_key[i]) != SQLITE_OK) {
            return kw_sql_out_of_memory(error);
        }
    }
    status = kw_sqlite_step(&page->connection, statement, error);
    for (size_t i = 0; i < page->parts && status == KW_OK; i++) {
        end[i] = sqlite3_column_value(statement, (int)i);
    }
    return status;
}

static bool has_no_holes(const pager *page, sqlite3_value *end) {
    return page->by_rowid && page->last_key[0] != NULL &&
           (uint64_t)sqlite3_value_int64(end) - (uint64_t)sqlite3_value_int64(page->last_key[0]) ==
               PAGE_ROWS + 1;
}

/* KW_ABSENT if the page must be read after all. */
static kw_status hop(pager *page, sqlite3_value **end, kw_error *error) {
    if (page->hop_sql == NULL || page->last_key[0] == NULL ||
        !(page->counting || page->had_no_holes)) {
        return KW_ABSENT;
    }
    kw_status status = find_end(page, page->hop_sql, end, error);
    if (status != KW_OK) {
        return status;
    }
    if (page->counting) {
        page->count += PAGE_ROWS;
        return KW_OK;
    }
    if (!has_no_holes(page, *end)) {
        return KW_ABSENT;
    }
    if (!make_room(page, PAGE_ROWS)) {
        return kw_sql_out_of_memory(error);
    }
    for (int64_t key = sqlite3_value_int64(page->last_key[0]); page->used < PAGE_ROWS;) {
        page->words[page->used++] = ++key;
    }
    return KW_OK;
}

/* KW_ABSENT if it is the last. */
static kw_status fill_page(pager *page, kw_error *error) {
    page->rows = page->used = 0;
    sqlite3_value *end[KW_MAX_KEY_COLUMNS] = {0};
    kw_status status = hop(page, end, error);
    if (status == KW_ABSENT) {
        const char *sql = page->last_key[0] != NULL ? page->next_sql : page->first_sql;
        status = find_end(page, sql, end, error);
    }
    page->had_no_holes = status == KW_OK && has_no_holes(page, end[0]);
    /* It is copied first, since `keep` may change its encoding. */
    bool copied = true;
    for (size_t i = 0; i < page->parts; i++) {
        sqlite3_value_free(page->last_key[i]);
        page->last_key[i] = status == KW_OK ? sqlite3_value_dup(end[i]) : NULL;
        copied &= page->last_key[i] != NULL;
    }
    return status != KW_OK || (copied && keep(page, end)) ? status : kw_sql_out_of_memory(error);
}

static kw_status read_page(pager *page, kw_error *error) {
    kw_status status = kw_sqlite_begin_read(&page->connection, error);
    if (status == KW_OK && !page->connection.adopted) {
        status = adopt_connection(page, error);
    }
    if (status == KW_OK) {
        status = fill_page(page, error);
    }
    status = kw_sqlite_end(&page->connection, status, error);
    return status == KW_ABSENT ? KW_OK : status;
}

static kw_status deliver_page(const pager *page, kw_scan *scan, kw_error *error) {
    kw_status status = scan->cancelled(scan) ? KW_ERR_CANCELLED : KW_OK;
    for (size_t i = 0; i < page->used && status == KW_OK;) {
        int64_t word = page->words[i++];
        if (word != TEXT_FOLLOWS) {
            status = scan->add_int64(scan, word);
        } else {
            size_t length = (size_t)page->words[i++];
            status = scan->add(scan, page->words + i, length);
            i += words_for(length);
        }
    }
    return status == KW_OK ? KW_OK
                           : kw_fail(error, status, "SQLite %s: the scan was stopped: %s",
                                     page->table->path, kw_status_name(status));
}

kw_status kw_sqlite_scan(const kw_sqlite_table *table, kw_sqlite_keys *keys, kw_scan *scan,
                         uint64_t *count, kw_error *error) {
    pager page = {.connection = {.path = table->path, .scan = scan},
                  .table = table,
                  .keys = keys,
                  .parts = table->options.key_parts,
                  .sql = kw_sql_words_within(&table->words),
                  .counting = count != NULL};
    kw_sqlite_set_deadline(&page.connection, KW_FOREVER);
    kw_status status;
    do {
        status = read_page(&page, error);
        if (status == KW_OK) {
            status = deliver_page(&page, scan, error);
        }
    } while (status == KW_OK && page.last_key[0] != NULL);
    if (count != NULL) {
        *count = page.count;
    }
    kw_sqlite_disconnect(&page.connection);
    kw_sqlite_lock_process();
    for (size_t i = 0; i < page.parts; i++) {
        sqlite3_value_free(page.last_key[i]);
    }
    kw_sqlite_unlock_process();
    kw_sql_words_free(&page.sql);
    free(page.room.joined);
    free(page.words);
    return status;
}
