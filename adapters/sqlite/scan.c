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

#include "connection.h"
#include "number.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE_ROWS = 8192, PAGE_BYTES = 1 << 20 };

/* A page is a run of words. An integer takes one; any other key takes TEXT_FOLLOWS, its length, and
 * its bytes. The integer that looks like the mark goes as text. */
#define TEXT_FOLLOWS INT64_MIN

typedef struct pager {
    kw_sqlite_connection connection;
    kw_sqlite_speller *speller;
    char *first_sql;
    char *next_sql;
    char *hop_sql;           /* NULL if the condition must be applied to each row */
    bool had_no_holes;       /* the previous page: then a hop is worth trying */
    sqlite3_value *last_key; /* of the previous page; NULL before the first and after the last */
    bool counting;
    uint64_t count;
    size_t rows; /* visited for this page */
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

static bool keep_as_text(pager *page, sqlite3_value *value) {
    char room[KW_SQLITE_NUMBER_SIZE];
    kw_bytes key;
    kw_status status = kw_sqlite_key_of_value(page->speller, value, room, &key);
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
static inline bool keep(pager *page, sqlite3_value *value) {
    if (page->counting) {
        page->count++;
        return true;
    }
    int64_t word =
        sqlite3_value_type(value) == SQLITE_INTEGER ? sqlite3_value_int64(value) : TEXT_FOLLOWS;
    if (word == TEXT_FOLLOWS) {
        return keep_as_text(page, value);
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
    return (page->rows >= PAGE_ROWS || page->used >= words_for(PAGE_BYTES)) &&
           page->connection.column.indexed;
}

/* keyweir_overflows(key [, wanted]). Its result is NULL unless it sets one. */
static void overflows(sqlite3_context *call, int count, sqlite3_value **arguments) {
    pager *page = sqlite3_user_data(call);
    if (is_full(page)) {
        sqlite3_result_int(call, true);
        return;
    }
    page->rows++;
    if ((count == 1 || sqlite3_value_int(arguments[1])) && !keep(page, arguments[0])) {
        sqlite3_result_error_nomem(call);
    }
}

static bool is_timeless_function(const char *name) {
    static const char *const timeless[] = {"abs",    "coalesce", "glob",   "ifnull", "iif",
                                           "instr",  "length",   "like",   "lower",  "nullif",
                                           "substr", "trim",     "typeof", "upper"};
    for (size_t i = 0; i < sizeof timeless / sizeof *timeless; i++) {
        if (sqlite3_stricmp(name, timeless[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* An authorizer that counts the queries in a statement, and the functions that may read a clock. */
static int count_influences(void *count, int action, const char *unused, const char *name,
                            const char *database, const char *view) {
    (void)unused, (void)database, (void)view;
    *(int *)count +=
        action == SQLITE_SELECT || (action == SQLITE_FUNCTION && !is_timeless_function(name));
    return SQLITE_OK;
}

/* The scan may leave out a row that fails the condition only if nothing but a write to that row can
 * make it pass. One that waits for a time, or for another table, must stay in the filter. */
static kw_status depends_on_row_alone(kw_sqlite_connection *connection, bool *alone,
                                      kw_error *error) {
    const kw_sqlite_table *table = connection->table;
    char *sql = sqlite3_mprintf("SELECT 1 FROM \"%w\" WHERE (%s\n)", table->name, table->condition);
    if (sql == NULL) {
        return kw_sql_out_of_memory(error);
    }
    int influences = 0;
    sqlite3_stmt *statement;
    sqlite3_set_authorizer(connection->db, count_influences, &influences);
    int code = sqlite3_prepare_v2(connection->db, sql, -1, &statement, NULL);
    kw_status status = code == SQLITE_OK ? KW_OK : kw_sqlite_fail(connection, code, error);
    sqlite3_set_authorizer(connection->db, NULL, NULL);
    sqlite3_finalize(statement);
    sqlite3_free(sql);
    *alone = influences == 1 && connection->column.in_ordinary_table;
    return status;
}

static char *page_sql(const kw_sqlite_connection *connection, const char *bound, bool conditional) {
    const kw_sqlite_table *table = connection->table;
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "SELECT \"%w\" FROM \"%w\" WHERE \"%w\" %s", table->key, table->name,
                        table->key, bound);
    sqlite3_str_appendf(sql, " AND keyweir_overflows(\"%w\"", table->key);
    if (conditional) {
        sqlite3_str_appendf(sql, ", CASE WHEN (%s\n) THEN 1 END", table->condition);
    }
    sqlite3_str_appendf(sql, ") ORDER BY \"%w\" LIMIT 1", table->key);
    return sqlite3_str_finish(sql);
}

static char *hop_sql(const kw_sqlite_table *table) {
    return sqlite3_mprintf(
        "SELECT \"%w\" FROM \"%w\" WHERE \"%w\" > ?1 ORDER BY 1 LIMIT 1 OFFSET %d", table->key,
        table->name, table->key, PAGE_ROWS);
}

static kw_status adopt_connection(pager *page, kw_error *error) {
    kw_sqlite_connection *connection = &page->connection;
    bool conditional = false;
    if (connection->table->condition != NULL) {
        kw_status status = depends_on_row_alone(connection, &conditional, error);
        if (status != KW_OK) {
            return status;
        }
    }
    sqlite3_free(page->first_sql);
    sqlite3_free(page->next_sql);
    sqlite3_free(page->hop_sql);
    page->first_sql = page_sql(connection, "NOTNULL", conditional);
    page->next_sql = page_sql(connection, "> ?1", conditional);
    page->hop_sql = conditional ? NULL : hop_sql(connection->table);
    connection->adopted = page->first_sql != NULL && page->next_sql != NULL &&
                          (conditional || page->hop_sql != NULL) &&
                          sqlite3_create_function(connection->db, "keyweir_overflows", -1,
                                                  SQLITE_UTF8 | SQLITE_DIRECTONLY, page, overflows,
                                                  NULL, NULL) == SQLITE_OK;
    return connection->adopted ? KW_OK : kw_sql_out_of_memory(error);
}

/* Runs one of the three statements, each of which gives the key that ends a page, or no row. */
static kw_status find_end(pager *page, const char *sql, sqlite3_value **end, kw_error *error) {
    sqlite3_stmt *statement;
    kw_status status = kw_sqlite_prepare(&page->connection, sql, &statement, error);
    if (status != KW_OK) {
        return status;
    }
    if (page->last_key != NULL && sqlite3_bind_value(statement, 1, page->last_key) != SQLITE_OK) {
        return kw_sql_out_of_memory(error);
    }
    status = kw_sqlite_step(&page->connection, statement, error);
    *end = status == KW_OK ? sqlite3_column_value(statement, 0) : NULL;
    return status;
}

static bool has_no_holes(const pager *page, sqlite3_value *end) {
    return page->connection.column.equality.numbers == KW_SQLITE_ROWIDS && page->last_key != NULL &&
           (uint64_t)sqlite3_value_int64(end) - (uint64_t)sqlite3_value_int64(page->last_key) ==
               PAGE_ROWS + 1;
}

/* KW_ABSENT if the page must be read after all. */
static kw_status hop(pager *page, sqlite3_value **end, kw_error *error) {
    if (page->hop_sql == NULL || page->last_key == NULL ||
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
    for (int64_t key = sqlite3_value_int64(page->last_key); page->used < PAGE_ROWS;) {
        page->words[page->used++] = ++key;
    }
    return KW_OK;
}

/* KW_ABSENT if it is the last. */
static kw_status fill_page(pager *page, kw_error *error) {
    page->rows = page->used = 0;
    sqlite3_value *end = NULL;
    kw_status status = hop(page, &end, error);
    if (status == KW_ABSENT) {
        const char *sql = page->last_key != NULL ? page->next_sql : page->first_sql;
        status = find_end(page, sql, &end, error);
    }
    page->had_no_holes = status == KW_OK && has_no_holes(page, end);
    sqlite3_value_free(page->last_key);
    /* Copied first, since `keep` may change its encoding. */
    page->last_key = status == KW_OK ? sqlite3_value_dup(end) : NULL;
    if (status == KW_OK && (page->last_key == NULL || !keep(page, end))) {
        return kw_sql_out_of_memory(error);
    }
    return status;
}

static kw_status read_page(pager *page, kw_error *error) {
    kw_status status = kw_sqlite_begin_read(&page->connection, error);
    if (status == KW_OK && !page->connection.adopted) {
        status = adopt_connection(page, error);
    }
    if (status == KW_OK) {
        status = fill_page(page, error);
    }
    status = kw_sqlite_end_read(&page->connection, status);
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
                                     page->connection.table->path, kw_status_name(status));
}

kw_status kw_sqlite_scan(const kw_sqlite_table *table, kw_sqlite_speller *speller, kw_scan *scan,
                         uint64_t *count, kw_error *error) {
    pager page = {.connection = {.table = table, .expected = &speller->equality, .scan = scan},
                  .speller = speller,
                  .counting = count != NULL};
    kw_sqlite_set_deadline(&page.connection, KW_FOREVER);
    kw_status status;
    do {
        status = read_page(&page, error);
        if (status == KW_OK) {
            status = deliver_page(&page, scan, error);
        }
    } while (status == KW_OK && page.last_key != NULL);
    if (count != NULL) {
        *count = page.count;
    }
    kw_sqlite_disconnect(&page.connection);
    sqlite3_value_free(page.last_key);
    sqlite3_free(page.first_sql);
    sqlite3_free(page.next_sql);
    sqlite3_free(page.hop_sql);
    free(page.words);
    return status;
}
