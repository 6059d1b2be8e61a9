/* The feed. One statement, and so one snapshot, reads the changes together with the log's life. A
 * poll says "caught up" only if that life is the cursor's, and was found sound. */
#include "cursor.h"
#include "history.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_ROWS 5000
#define TEXT_OF(number) #number
#define LIMIT(rows) " LIMIT " TEXT_OF(rows)
#define REPAIR_EVERY KW_SECONDS(2)

enum { READ_PAGE = 1 }; /* a slot */

typedef struct postgres_feed {
    kw_feed feed;
    kw_pg_log log;
    kw_pg_history history;
    const char *inspect_sql;
    const char *page_sql;
    char run[96];  /* of the server that is connected */
    char life[33]; /* the last one found sound on this connection; empty to look again */
    kw_instant next_repair;
} postgres_feed;

/* Plans made while the log was empty must suit a long one. A repair that waits for a lock holds up
 * the table's writers. Marks and pruning need not wait for a disk or a standby. */
static const char session_sql[] =
    "SELECT " KW_PG_RUN ", set_config('plan_cache_mode', 'force_generic_plan', false),"
    " set_config('enable_seqscan', 'off', false), set_config('enable_bitmapscan', 'off', false),"
    " set_config('enable_hashjoin', 'off', false), set_config('enable_mergejoin', 'off', false),"
    " set_config('jit', 'off', false), set_config('lock_timeout', '250ms', false),"
    " set_config('synchronous_commit', 'off', false),"
    " set_config('default_transaction_read_only', 'off', false)";

// clang-format off
enum { INSPECTED_LIFE, PROBLEM, PERMITTED };
static const char inspect_sql[] =
    "SELECT " KW_PG_LIFE("$1::text") ", <problem>,"
    "  (SELECT bool_and(has_table_privilege(id, privilege))"
    "   FROM <members>, unnest('{SELECT,INSERT,DELETE}'::text[]) privilege"
    "   WHERE role <> 'table'"
    "     AND (role = '<feed>_marks' OR privilege = 'SELECT'"
    "       OR role = '<feed>_changes' AND privilege = 'DELETE'))";

/* A head row, and then the changes that the target $4 sees and the cursor's snapshot $3 does not,
 * after the row ($5, $6). They belong to transactions that were running then, or began later: two
 * index ranges, neither of which grows while a long transaction stays open. */
enum { XID, ID, KEY, DELETED, LIFE, PRUNINGS, HEAD, LOST };
static const char page_sql[] =
    "WITH given AS NOT MATERIALIZED ("
    "  SELECT $2::bigint AS prunings, $3::pg_snapshot AS seen,"
    "    coalesce($4::pg_snapshot, pg_current_snapshot()) AS target,"
    "    coalesce($5::xid8, '0') AS last_xid, coalesce($6::bigint, 0) AS last_id)"
    " SELECT NULL::xid8 AS xid, NULL::bigint AS id, NULL AS key, NULL::boolean AS deleted,"
    "   " KW_PG_LIFE("$1::text") ", coalesce(times, 0), pg_current_snapshot()::text,"
    "   seen IS NULL OR pg_snapshot_xmax(seen) > pg_snapshot_xmax(pg_current_snapshot())"
    "     OR " KW_PG_PRUNED_PAST("prunings", "seen")
    " FROM given LEFT JOIN <pruned> ON true"
    " UNION ALL ("
    "   SELECT c.*, NULL, NULL, NULL, NULL"
    "   FROM given, LATERAL ("
    "     SELECT late, late FROM pg_snapshot_xip(seen) late"
    "     WHERE pg_visible_in_snapshot(late, target)"
    "     UNION ALL SELECT pg_snapshot_xmax(seen), pg_snapshot_xmax(target)"
    "   ) ranges(first_xid, final_xid), LATERAL ("
    "     SELECT xid, id, key, deleted FROM <changes>"
    "     WHERE (xid, id) > (greatest(first_xid, last_xid),"
    "         CASE WHEN last_xid >= first_xid THEN last_id ELSE 0 END)"
    "       AND xid <= final_xid AND xid < pg_snapshot_xmax(target)"
    "       AND pg_visible_in_snapshot(xid, target)"
    "     ORDER BY xid, id" LIMIT(PAGE_ROWS) ") c"
    "   WHERE final_xid >= last_xid AND seen IS NOT NULL"
    "   ORDER BY xid, id" LIMIT(PAGE_ROWS) ")"
    " ORDER BY xid NULLS FIRST, id";
// clang-format on

static kw_status start_session(postgres_feed *self, kw_instant deadline, kw_error *error) {
    kw_pg_connection *connection = &self->log.connection;
    self->life[0] = '\0';
    kw_status status =
        connection->pq != NULL
            ? KW_OK
            : kw_pg_connect(connection, self->log.table.options.url, deadline, error);
    PGresult *row = NULL;
    if (status == KW_OK) {
        status = kw_pg_run(connection, &(kw_pg_query){.sql = session_sql}, deadline, &row, error);
    }
    if (status == KW_OK) {
        (void)snprintf(self->run, sizeof self->run, "%s", PQgetvalue(row, 0, 0));
    } else {
        kw_pg_disconnect(connection);
    }
    PQclear(row);
    return status;
}

/* Sets `life` if the log is sound, and `broken` if it is known not to be. */
static kw_status inspect(postgres_feed *self, kw_instant deadline, bool *broken, kw_error *error) {
    const kw_pg_query query = {self->inspect_sql, 0, 1, {self->run}};
    const char *table = self->log.table.quoted;
    PGresult *row = NULL;
    kw_status status = kw_pg_run(&self->log.connection, &query, deadline, &row, error);
    if (status != KW_OK) {
        return status;
    }
    *broken = !PQgetisnull(row, 0, PROBLEM);
    if (*broken) {
        status = kw_fail(error, KW_ERR_IO, "changes of %s are not being recorded: %s", table,
                         PQgetvalue(row, 0, PROBLEM));
    } else if (!kw_pg_is_true(row, 0, PERMITTED)) {
        status = kw_fail(error, KW_ERR_IO,
                         "this role may not read and prune the change log of %s: grant it SELECT, "
                         "INSERT and DELETE on the three keyweir_ tables",
                         table);
    } else {
        (void)snprintf(self->life, sizeof self->life, "%s", PQgetvalue(row, 0, INSPECTED_LIFE));
        self->history.next_mark = 0;
    }
    PQclear(row);
    return status;
}

static kw_status inspect_and_repair(postgres_feed *self, kw_instant deadline, bool *broken,
                                    kw_error *error) {
    kw_status status = inspect(self, deadline, broken, error);
    if (!*broken || !self->log.table.options.keep_installed || kw_now() < self->next_repair) {
        return status;
    }
    status = kw_pg_execute(&self->log.connection, self->log.install_sql, deadline, error);
    if (status == KW_ERR_TIMEOUT) { /* it held writers up, so let them run for a while */
        self->next_repair = kw_now() + REPAIR_EVERY;
    }
    return status == KW_OK ? inspect(self, deadline, broken, error) : status;
}

static kw_status deliver(const PGresult *page, kw_poll *poll) {
    kw_status status = KW_OK;
    for (int row = 1; status == KW_OK && row < PQntuples(page); row++) {
        const kw_bytes key = kw_pg_bytes(page, row, KEY);
        const bool deleted = kw_pg_is_true(page, row, DELETED);
        status =
            poll->changed(poll, key.data, key.length, deleted ? KW_CHANGE_DELETE : KW_CHANGE_WRITE);
    }
    return status;
}

static kw_status take_page(const PGresult *page, const kw_pg_cursor *cursor, kw_poll *poll,
                           kw_error *error) {
    kw_pg_cursor next = {.life = PQgetvalue(page, 0, LIFE),
                         .prunings = PQgetvalue(page, 0, PRUNINGS),
                         .seen = PQgetvalue(page, 0, HEAD)};
    if (kw_pg_is_true(page, 0, LOST)) {
        poll->outcome = KW_POLL_GAP;
        return kw_pg_cursor_advance(&next, poll, error);
    }
    const char *target = cursor->target != NULL ? cursor->target : next.seen;
    const bool full = PQntuples(page) > PAGE_ROWS;
    if (full) {
        next = *cursor;
        next.target = target;
        next.xid = PQgetvalue(page, PAGE_ROWS, XID);
        next.id = PQgetvalue(page, PAGE_ROWS, ID);
    } else {
        next.seen = target;
    }
    /* The target of a backlog is older than this poll, so reaching it is not catching up. */
    poll->outcome = full || cursor->target != NULL ? KW_POLL_MORE : KW_POLL_CAUGHT_UP;
    const kw_status status = deliver(page, poll);
    return status == KW_OK ? kw_pg_cursor_advance(&next, poll, error) : status;
}

/* A zeroed cursor gives a gap. Fails if the log is no longer the one that was inspected. */
static kw_status read_page(postgres_feed *self, const kw_pg_cursor *cursor, kw_poll *poll,
                           kw_error *error) {
    const kw_pg_query query = {
        self->page_sql,
        READ_PAGE,
        6,
        {self->run, cursor->prunings, cursor->seen, cursor->target, cursor->xid, cursor->id}};
    PGresult *page = NULL;
    kw_status status = kw_pg_run(&self->log.connection, &query, poll->deadline, &page, error);
    if (status == KW_OK && strcmp(PQgetvalue(page, 0, LIFE), self->life) != 0) {
        status = kw_fail(error, KW_ERR_IO, "the definition of %s or its change log keeps changing",
                         self->log.table.quoted);
    }
    if (status == KW_OK) {
        status = take_page(page, cursor, poll, error);
    }
    PQclear(page);
    return status;
}

static kw_status start(postgres_feed *self, kw_poll *poll, kw_error *error) {
    PGresult *mark = NULL;
    kw_status status = poll->history > 0
                           ? kw_pg_history_find(&self->history, self->life, poll, &mark, error)
                           : KW_OK;
    if (status != KW_OK) {
        return status;
    }
    kw_pg_cursor cursor = {0};
    if (mark != NULL && PQntuples(mark) > 0) {
        cursor = (kw_pg_cursor){.life = self->life,
                                .prunings = PQgetvalue(mark, 0, KW_PG_MARK_PRUNINGS),
                                .seen = PQgetvalue(mark, 0, KW_PG_MARK_SEEN)};
    }
    status = read_page(self, &cursor, poll, error);
    if (status == KW_OK && cursor.seen == NULL) { /* at the head, and nothing was owed before it */
        poll->outcome = KW_POLL_CAUGHT_UP;
    }
    PQclear(mark);
    return status;
}

static kw_status resume(postgres_feed *self, kw_poll *poll, kw_error *error) {
    char *scratch = malloc(poll->cursor.length);
    if (scratch == NULL) {
        return kw_sql_out_of_memory(error);
    }
    const kw_pg_cursor none = {0};
    kw_pg_cursor cursor;
    const bool ours =
        kw_pg_cursor_read(&cursor, poll->cursor, scratch) && strcmp(cursor.life, self->life) == 0;
    kw_status status = read_page(self, ours ? &cursor : &none, poll, error);
    if (kw_pg_failed_with(&self->log.connection, KW_PG_BAD_DATA)) {
        status = read_page(self, &none, poll, error);
    }
    free(scratch);
    return status;
}

static kw_status try_poll(postgres_feed *self, kw_poll *poll, kw_error *error) {
    kw_status status =
        self->log.connection.pq == NULL ? start_session(self, poll->deadline, error) : KW_OK;
    bool broken = false;
    if (status == KW_OK && self->life[0] == '\0') {
        status = inspect_and_repair(self, poll->deadline, &broken, error);
    }
    if (status != KW_OK) {
        poll->outcome = broken ? KW_POLL_BROKEN : KW_POLL_MORE;
        return status;
    }
    return poll->cursor.length == 0 ? start(self, poll, error) : resume(self, poll, error);
}

static kw_status poll_feed(void *context, kw_poll *poll, kw_error *error) {
    postgres_feed *self = context;
    const bool was_sound = self->log.connection.pq != NULL && self->life[0] != '\0';
    kw_status status = try_poll(self, poll, error);
    if (status == KW_ERR_IO) {
        self->life[0] = '\0';
        /* The connection died while idle, or the log has changed since it was inspected. */
        status = was_sound ? try_poll(self, poll, error) : status;
    }
    /* Not during a backlog, which pruning could cut short. */
    if (status == KW_OK && poll->outcome != KW_POLL_MORE) {
        kw_pg_history_tend(&self->history, self->life, poll->deadline);
    }
    return status;
}

static void close_feed(void *context) {
    postgres_feed *self = context;
    kw_pg_log_close(&self->log);
    free(self);
}

static kw_status prepare(postgres_feed *self, kw_error *error) {
    kw_sql_words *words = &self->log.table.words;
    self->inspect_sql = kw_sql_expand(words, NULL, inspect_sql);
    self->page_sql = kw_sql_expand(words, NULL, page_sql);
    kw_pg_history_init(&self->history, &self->log);
    const kw_instant deadline = kw_now() + KW_PG_SETUP_TIMEOUT;
    kw_status status = kw_sql_words_check(words, error);
    if (status == KW_OK && self->log.table.options.keep_installed) {
        status = kw_postgres_feed_install(&self->log.table.options, error);
    }
    if (status == KW_OK) {
        status = start_session(self, deadline, error);
    }
    bool broken = false;
    return status == KW_OK ? inspect(self, deadline, &broken, error) : status;
}

kw_status kw_postgres_feed_open(kw_feed **feed, const kw_postgres_options *options,
                                kw_error *error) {
    *feed = NULL;
    postgres_feed *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return kw_sql_out_of_memory(error);
    }
    kw_status status = kw_pg_log_open(&self->log, options, error);
    if (status == KW_OK) {
        status = prepare(self, error);
    }
    if (status != KW_OK) {
        close_feed(self);
        return status;
    }
    self->feed = (kw_feed){
        .size = sizeof self->feed, .context = self, .poll = poll_feed, .close = close_feed};
    *feed = &self->feed;
    return KW_OK;
}
