/* No snapshot or lock is held while keys are handed over. */
#include "scan.h"

#include "keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define PAGE_KEYS "10000"
#define QUERY_TIMEOUT KW_MINUTES(60)
#define ASK_AFTER KW_SECONDS(4)
#define TIME_TO_ASK KW_SECONDS(8)
#define TIME_FOR_A_LATE_REPLY KW_SECONDS(2)

// clang-format off
/* Whether a query that begins with $1 is at work, as far as the server can tell. */
static const char is_running_sql[] =
    "SELECT EXISTS ("
    "  SELECT FROM pg_stat_activity"
    "  WHERE usename = session_user AND (state = 'disabled'"
    "    OR state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
    "      AND starts_with(query, $1)))";

/* Ends a cancelled scan's query long before its time limit. Some systems cannot, and refuse it. */
static const char notice_hang_up_sql[] =
    "SELECT set_config('client_connection_check_interval', '250', true)";

/* A paused rebuild leaves the transaction idle for as long as it likes. */
static const char allow_pauses_sql[] =
    "SELECT set_config(name, '0', true) FROM pg_settings"
    " WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')";
// clang-format on

typedef struct scanner {
    kw_pg_watcher watcher; /* first, so that a pointer to it is one to the scanner */
    const kw_pg_table *table;
    kw_scan *scan;
    kw_sql_words words;
    const char *tag; /* a comment that begins this scan's queries, and no others */
    kw_pg_connection connection;
    bool notices_hang_up;
    bool asking;         /* on a second connection, whose waits are watched too */
    kw_instant asked_at; /* when that last ended */
    bool given_up;       /* it found no query of ours, or got no answer either */
} scanner;

/* Silence alone does not tell a slow query from a connection that the network has dropped, and
 * keepalives get no further than the nearest proxy. A server that refuses the second connection may
 * merely be full, so that proves nothing. */
static void ask_server(scanner *self) {
    const kw_instant deadline = kw_now() + TIME_TO_ASK;
    kw_pg_connection second = {.watcher = &self->watcher};
    PGresult *row = NULL;
    const kw_pg_query query = {
        .sql = is_running_sql, .count = 1, .parameters = {self->tag}, .result = &row};
    self->asking = true;
    kw_status status = kw_pg_connect(&second, self->table->url, deadline, NULL);
    if (status == KW_OK) {
        status = kw_pg_read(&second, &query, deadline, NULL);
    }
    self->asking = false;
    self->asked_at = kw_now();
    self->given_up = status == KW_ERR_TIMEOUT || (status == KW_OK && !kw_pg_is_true(row, 0, 0));
    PQclear(row);
    kw_pg_disconnect(&second);
}

static kw_status watch(kw_pg_watcher *watcher, kw_instant silent_since, kw_error *error) {
    scanner *self = (scanner *)watcher;
    if (self->scan->cancelled(self->scan)) {
        return kw_fail(error, KW_ERR_CANCELLED, "the scan was cancelled");
    }
    if (self->asking || self->tag == NULL) {
        return KW_OK;
    }
    const bool asked = self->asked_at > silent_since;
    const kw_duration waited = kw_now() - (asked ? self->asked_at : silent_since);
    if (asked && self->given_up && waited > TIME_FOR_A_LATE_REPLY) {
        return kw_fail(error, KW_ERR_TIMEOUT,
                       "the scan's connection to PostgreSQL has gone silent, and the server shows "
                       "no sign of running its query");
    }
    if (waited > ASK_AFTER) {
        ask_server(self);
    }
    return KW_OK;
}

/* Runs up to three queries after the settings that a scan needs. */
static kw_status run(scanner *self, kw_pg_mode mode, const kw_pg_query *queries, size_t count,
                     kw_error *error) {
    kw_pg_query all[5] = {{.sql = KW_PG_PLAIN_OUTPUT_SQL}, {.sql = notice_hang_up_sql}};
    size_t total = self->notices_hang_up ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        all[total++] = queries[i];
    }
    const kw_status status = kw_sql_words_check(&self->words, error);
    return status == KW_OK ? kw_pg_transact(&self->connection, mode, all, total,
                                            kw_now() + QUERY_TIMEOUT, error)
                           : status;
}

static void begin(scanner *self, const kw_pg_table *table, kw_scan *scan) {
    *self = (scanner){.watcher = {watch},
                      .table = table,
                      .scan = scan,
                      .words = kw_sql_words_within(&table->words),
                      .connection = {.watcher = &self->watcher}};
    kw_sql_format(&self->words, "tag", "/* keyweir scan %d %" PRId64 " */", getpid(), kw_now());
}

static kw_status connect_scanner(scanner *self, kw_error *error) {
    kw_pg_connection *connection = &self->connection;
    self->tag = NULL; /* connecting has a time limit of its own */
    kw_status status =
        kw_pg_connect(connection, self->table->url, kw_now() + KW_PG_SETUP_TIMEOUT, error);
    if (status != KW_OK) {
        return status;
    }
    self->tag = kw_sql_expand(&self->words, NULL, "<tag>");
    status = kw_pg_read(connection, &(kw_pg_query){.sql = notice_hang_up_sql},
                        kw_now() + KW_PG_SETUP_TIMEOUT, error);
    self->notices_hang_up = status == KW_OK;
    return kw_pg_failed_with(connection, KW_PG_BAD_DATA) ? KW_OK : status;
}

static void end(scanner *self) {
    kw_pg_disconnect(&self->connection);
    kw_sql_words_free(&self->words);
}

static kw_status add_key(void *context, kw_bytes key) {
    kw_scan *scan = context;
    return scan->add(scan, key.data, key.length);
}

/* The session may have been ended for being idle while the rebuild was paused. */
static kw_status read_page(scanner *self, const kw_pg_query *query, kw_error *error) {
    kw_status status = run(self, KW_PG_READ, query, 1, error);
    if (status == KW_ERR_IO && self->connection.pq == NULL) {
        status = connect_scanner(self, error);
        if (status == KW_OK) {
            status = run(self, KW_PG_READ, query, 1, error);
        }
    }
    return status;
}

/* Each page is a transaction of its own, and begins after the last key of the one before. */
static kw_status add_by_index(scanner *self, const kw_pg_key *key, kw_error *error) {
    const kw_sql_options *options = &self->table->options;
    kw_sql_words *words = &self->words;
    kw_sql_list(words, "order", options->key_columns, options->key_parts, "t.<column>", ", ");
    const char *last = "";
    for (size_t i = 0; i < options->key_parts; i++) {
        last = kw_sql_format(words, "last", "%s%s$%zu::%s", last, i > 0 ? ", " : "", i + 1,
                             key->types[i]);
    }
    const char *next_sql = kw_sql_expand(
        words, NULL, "<tag> <keys> AND (<order>) > (<last>) ORDER BY <order> LIMIT " PAGE_KEYS);
    PGresult *page = NULL;
    PGresult *previous = NULL;
    kw_pg_query query = {
        .sql = kw_sql_expand(words, NULL, "<tag> <keys> ORDER BY <order> LIMIT " PAGE_KEYS),
        .result = &page};
    for (;; previous = page, page = NULL) {
        kw_status status = read_page(self, &query, error);
        PQclear(previous);
        if (status == KW_OK) {
            status = kw_pg_each_key(page, add_key, self->scan, error);
        }
        if (status != KW_OK || PQntuples(page) == 0) {
            PQclear(page);
            return status;
        }
        query.sql = next_sql;
        query.count = PQnfields(page);
        for (int i = 0; i < query.count; i++) {
            query.parameters[i] = PQgetvalue(page, PQntuples(page) - 1, i);
        }
    }
}

/* With no index to page by, each page would read the whole table. A held cursor reads it once, at
 * the commit, into the server's temporary storage. The transaction that is chained on holds
 * nothing, and only keeps a pooler from handing the session to another client.
 *
 * DECLARE takes its snapshot before it locks what lies beneath a view or a partitioned table. If it
 * then waited for an ALTER TABLE that rewrites the rows, it would see none of them. So the same
 * query runs first for no rows, which takes the locks. */
static kw_status add_by_cursor(scanner *self, kw_error *error) {
    kw_sql_words *words = &self->words;
    const kw_pg_query set_aside[] = {
        {.sql = kw_sql_expand(words, NULL, "<tag> <keys> LIMIT 0")},
        {.sql = kw_sql_expand(words, NULL,
                              "<tag> DECLARE keyweir_keys NO SCROLL CURSOR WITH HOLD FOR <keys>")},
        {.sql = kw_sql_expand(words, NULL, "<tag> COMMIT AND CHAIN")}};
    kw_status status = run(self, KW_PG_STAY_OPEN, set_aside, 3, error);
    if (status == KW_OK) {
        status = run(self, KW_PG_STAY_OPEN, &(kw_pg_query){.sql = allow_pauses_sql}, 1, error);
    }
    const char *fetch_sql = kw_sql_expand(words, NULL, "<tag> FETCH " PAGE_KEYS " keyweir_keys");
    for (bool more = true; status == KW_OK && more;) {
        PGresult *page = NULL;
        status =
            run(self, KW_PG_STAY_OPEN, &(kw_pg_query){.sql = fetch_sql, .result = &page}, 1, error);
        if (status == KW_OK) {
            status = kw_pg_each_key(page, add_key, self->scan, error);
        }
        more = PQntuples(page) > 0;
        PQclear(page);
    }
    return status == KW_OK
               ? run(self, KW_PG_READ, &(kw_pg_query){.sql = "CLOSE keyweir_keys"}, 1, error)
               : status;
}

static void define_keys(kw_sql_words *words, const kw_pg_table *table) {
    const kw_sql_options *options = &table->options;
    kw_sql_verbatim(words, "source", "t");
    if (options->key_expression == NULL) {
        kw_pg_define_texts(words, table, options->key_columns, options->key_parts);
        kw_sql_expand(words, "keys", "SELECT <texts> FROM <table> t WHERE <whole>");
    } else {
        kw_pg_define_texts(words, table, (const char *[]){"key"}, 1);
        kw_sql_verbatim(words, "expression", options->key_expression);
        kw_sql_expand(words, "keys",
                      "SELECT <texts> FROM (SELECT (<expression>\n) FROM <table>) t(key)"
                      " WHERE <whole>");
    }
}

kw_status kw_pg_scan(const kw_pg_table *table, const kw_pg_key *key, kw_scan *scan,
                     kw_error *error) {
    scanner self;
    begin(&self, table, scan);
    define_keys(&self.words, table);
    bool pageable = false;
    kw_status status = connect_scanner(&self, error);
    if (status == KW_OK) {
        status = kw_pg_key_check(key, table, &self.connection, kw_now() + KW_PG_SETUP_TIMEOUT,
                                 &pageable, error);
    }
    if (status == KW_OK) {
        status = pageable ? add_by_index(&self, key, error) : add_by_cursor(&self, error);
    }
    end(&self);
    return status;
}

kw_status kw_pg_count(const kw_pg_table *table, kw_scan *scan, uint64_t *keys, kw_error *error) {
    scanner self;
    begin(&self, table, scan);
    PGresult *row = NULL;
    const kw_pg_query query = {
        .sql = kw_sql_expand(&self.words, NULL, "<tag> SELECT count(*) FROM <table>"),
        .result = &row};
    kw_status status = connect_scanner(&self, error);
    if (status == KW_OK) {
        status = run(&self, KW_PG_READ, &query, 1, error);
    }
    if (status == KW_OK) {
        *keys = strtoull(PQgetvalue(row, 0, 0), NULL, 10);
    }
    PQclear(row);
    end(&self);
    return status;
}
