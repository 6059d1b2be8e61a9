#include "history.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK_EVERY KW_SECONDS(10)
#define PRUNE_ROWS "10000"
enum { SPAN = KW_PG_MARK_SEEN + 1 };

/* The newest usable mark that is old enough, or else the oldest. */
static const char find_sql[] =
    "SELECT prunings, seen, CASE WHEN at > now() - $2::interval"
    "   THEN greatest(extract(epoch FROM now() - at) * 1e9, 0)::bigint END"
    " FROM <marks> LEFT JOIN <pruned> ON true"
    " WHERE life = $1 AND NOT " KW_PG_PRUNED_PAST("prunings", "seen") //
    " ORDER BY CASE WHEN at <= now() - $2::interval THEN at END DESC NULLS LAST, at LIMIT 1";

/* The clock is read after the snapshot was taken, so all that a mark has seen is older than it. */
static const char mark_sql[] =
    "INSERT INTO <marks> SELECT clock_timestamp(), $1, coalesce((SELECT times FROM <pruned>), 0),"
    "   pg_current_snapshot()"
    " WHERE NOT EXISTS (SELECT FROM <marks> WHERE life = $1"
    "   AND at BETWEEN now() - $2::interval AND clock_timestamp())"
    " ON CONFLICT DO NOTHING";

/* The horizon is the newest mark past the retention. The later ones bound the pruning too, in case
 * that mark came with a dump of another cluster. */
static const char prune_sql[] =
    "WITH horizon AS (SELECT max(at) AS at FROM <marks>"
    "   WHERE at <= now() - $1::interval HAVING pg_try_advisory_xact_lock(<lock>)),"
    " outdated AS (DELETE FROM <marks> WHERE at < (SELECT at FROM horizon))"
    " DELETE FROM <changes> WHERE ctid = ANY (ARRAY(SELECT ctid FROM <changes>"
    "   WHERE xid < (SELECT min(pg_snapshot_xmin(seen)) FROM <marks>"
    "     WHERE at >= (SELECT at FROM horizon))"
    "   ORDER BY xid, id LIMIT " PRUNE_ROWS "))";

void kw_pg_history_init(kw_pg_history *history, kw_pg_log *log) {
    kw_sql_words *words = &log->table.words;
    history->log = log;
    history->find_sql = kw_sql_expand(words, NULL, find_sql);
    history->mark_sql = kw_sql_expand(words, NULL, mark_sql);
    history->prune_sql = kw_sql_expand(words, NULL, prune_sql);
}

typedef struct interval {
    char text[48];
} interval;

static interval interval_of(kw_duration span) {
    interval result;
    (void)snprintf(result.text, sizeof result.text, "%" PRId64 " minutes %" PRId64 " microseconds",
                   span / KW_MINUTES(1), span % KW_MINUTES(1) / 1000);
    return result;
}

kw_status kw_pg_history_find(const kw_pg_history *history, const char *life, kw_poll *poll,
                             PGresult **mark, kw_error *error) {
    const interval span = interval_of(poll->history);
    const kw_pg_query query = {history->find_sql, 0, 2, {life, span.text}};
    const kw_status status =
        kw_pg_run(&history->log->connection, &query, poll->deadline, mark, error);
    if (status == KW_OK && PQntuples(*mark) == 0) {
        poll->history = 0;
    } else if (status == KW_OK && !PQgetisnull(*mark, 0, SPAN)) {
        poll->history = strtoll(PQgetvalue(*mark, 0, SPAN), NULL, 10);
    }
    return status;
}

void kw_pg_history_tend(kw_pg_history *history, const char *life, kw_instant deadline) {
    kw_pg_connection *connection = &history->log->connection;
    const kw_duration retention = history->log->table.options.retention;
    if (kw_now() >= history->next_mark) {
        const kw_duration period = retention / 4 < MARK_EVERY ? retention / 4 : MARK_EVERY;
        const interval recent = interval_of(period / 2);
        const kw_pg_query mark = {history->mark_sql, 0, 2, {life, recent.text}};
        history->pruning = kw_pg_run(connection, &mark, deadline, NULL, NULL) == KW_OK;
        history->next_mark = kw_now() + period;
    }
    if (history->pruning) {
        const interval kept = interval_of(retention);
        const kw_pg_query prune = {history->prune_sql, 0, 1, {kept.text}};
        PGresult *result = NULL;
        history->pruning = kw_pg_run(connection, &prune, deadline, &result, NULL) == KW_OK &&
                           strcmp(PQcmdTuples(result), PRUNE_ROWS) == 0;
        PQclear(result);
    }
}
