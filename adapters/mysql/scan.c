/* Each page is a statement of its own, read whole before its keys are handed over. So a paused
 * rebuild holds neither a snapshot nor a lock. */
#include "scan.h"

#include <string.h>

#define PAGE_TIME KW_MINUTES(5)
#define WHOLE_TABLE_TIME KW_MINUTES(60)

enum { PAGE_ROWS = 10000 };

// clang-format off
static const char page_sql[] =
    "<SELECT> <parts> FROM <table>\n"
    "WHERE <present> AND (<after>)\n"
    "ORDER BY <parts>\n"
    "LIMIT <page rows>" KW_MY_STILL_PRIMARY;
// clang-format on

static const char whole_sql[] = "<SELECT> <parts> FROM <table>" KW_MY_STILL_PRIMARY;

/* The condition for keys after this row's, spelled out so that both servers see index ranges. It is
 * NULL for bytes that the server stores but does not take as text. */
static const char *after_row(const kw_my_key *key, kw_sql_words *words, MYSQL_RES *page,
                             char *const *row) {
    const unsigned long *lengths = mysql_fetch_lengths(page);
    const char *after = "FALSE";
    for (size_t i = key->count; i-- > 0;) {
        const kw_my_part *part = &key->parts[i];
        const char *value = kw_my_key_literal(part, words, (kw_bytes){row[i], lengths[i]});
        if (value == NULL) {
            return NULL;
        }
        after = kw_sql_format(words, NULL, "%s > %s OR (%s = %s AND (%s))", part->sql, value,
                              part->sql, value, after);
    }
    return after;
}

static kw_status hand_over(const kw_my_key *key, kw_sql_words *words, MYSQL_RES *page,
                           kw_scan *scan, kw_error *error) {
    const bool is_integer = key->count == 1 && key->parts[0].type == KW_MY_INTEGER;
    kw_status status = KW_OK;
    for (MYSQL_ROW row; status == KW_OK && (row = mysql_fetch_row(page)) != NULL;) {
        kw_sql_words joined = kw_sql_words_within(words);
        const kw_bytes whole = kw_my_row_key(&joined, page, row, key->count);
        if (whole.data == NULL) {
            status = kw_sql_words_check(&joined, error);
        } else {
            status = is_integer ? scan->add_int64(scan, strtoll(row[0], NULL, 10))
                                : scan->add(scan, whole.data, whole.length);
        }
        kw_sql_words_free(&joined);
    }
    return status;
}

/* Replaces `after` by the next page's condition, or by NULL after the last page. */
static kw_status scan_page(const kw_my_table *table, const kw_my_key *key,
                           const kw_sql_words *outer, char **after, kw_scan *scan,
                           kw_error *error) {
    kw_sql_words words = kw_sql_words_within(outer);
    kw_sql_verbatim(&words, "after", *after != NULL ? *after : "TRUE");
    free(*after);
    *after = NULL;
    const kw_my_query query = {key->is_ordered ? page_sql : whole_sql,
                               kw_now() + (key->is_ordered ? PAGE_TIME : WHOLE_TABLE_TIME), scan};
    kw_my_reply reply;
    kw_status status = kw_my_ask_words(table->database, KW_MY_SCANS, &words, &query, &reply, error);
    MYSQL_RES *page = reply.results[0];
    if (status == KW_OK) {
        status = hand_over(key, &words, page, scan, error);
    }
    if (status == KW_OK && key->is_ordered && mysql_num_rows(page) == PAGE_ROWS) {
        const char *next = NULL;
        for (size_t back = 1; next == NULL && back < PAGE_ROWS; back++) {
            mysql_data_seek(page, PAGE_ROWS - back);
            next = after_row(key, &words, page, mysql_fetch_row(page));
        }
        *after = next != NULL && !words.failed ? strdup(next) : NULL;
        status = next == NULL ? kw_fail(error, KW_ERR_CORRUPT, "the keys of %s are not valid text",
                                        table->quoted)
                 : *after == NULL ? kw_sql_out_of_memory(error)
                                  : KW_OK;
    }
    kw_my_reply_free(&reply);
    kw_sql_words_free(&words);
    return status;
}

/* Describes the key again, since its type or its indexes may have changed. */
static kw_status look_again(kw_my_key *now, const kw_my_table *table, const kw_my_key *opened,
                            kw_sql_words *words, kw_scan *scan, kw_error *error) {
    const kw_my_query how = {NULL, kw_now() + PAGE_TIME, scan};
    const kw_status status = kw_my_key_describe(now, table, words, &how, error);
    if (status != KW_OK) {
        return status;
    }
    bool changed = strcmp(now->rules, opened->rules) != 0;
    for (size_t i = 0; i < now->count; i++) {
        const kw_my_part *part = &opened->parts[i];
        changed |= part->collation != NULL && kw_my_collation_expands(part->collation) &&
                   part->text.doubt == NULL &&
                   (now->has_prefix_index ||
                    now->parts[i].text.most_characters < part->text.most_characters);
    }
    return changed ? kw_fail(error, KW_ERR_UNSUPPORTED,
                             "the type, length or index of the key of %s has changed (it was %s, "
                             "and is %s); open the source again",
                             table->quoted, opened->rules, now->rules)
                   : KW_OK;
}

kw_status kw_my_scan(const kw_my_table *table, const kw_my_key *key, kw_scan *scan,
                     kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&table->words);
    kw_sql_format(&words, "page rows", "%d", PAGE_ROWS);
    kw_sql_list(&words, "present", table->options.key_columns, table->options.key_column_count,
                "<table>.<column> IS NOT NULL", " AND ");
    kw_my_key now;
    kw_status status = look_again(&now, table, key, &words, scan, error);
    char *after = NULL;
    for (bool more = true; status == KW_OK && more; more = after != NULL) {
        status = scan_page(table, &now, &words, &after, scan, error);
    }
    kw_sql_words_free(&words);
    return status;
}

kw_status kw_my_count(const kw_my_table *table, kw_scan *scan, uint64_t *keys, kw_error *error) {
    kw_sql_words words = kw_sql_words_within(&table->words);
    const kw_my_query query = {"<SELECT> COUNT(*) FROM <table>", kw_now() + WHOLE_TABLE_TIME, scan};
    kw_my_reply reply;
    const kw_status status =
        kw_my_ask_words(table->database, KW_MY_SCANS, &words, &query, &reply, error);
    *keys = status == KW_OK ? kw_my_number(mysql_fetch_row(reply.results[0])[0]) : 0;
    kw_my_reply_free(&reply);
    kw_sql_words_free(&words);
    return status;
}
