/* A quiet feed's cursor stays where it is, and vouches only for commits from before the round. So
 * the statements of a round need not share a snapshot. */
#include "joint_poll.h"

#include "cursor.h"
#include "database.h"
#include "keys.h"

#include <string.h>

// clang-format off
/* The search also passes over the rows of transactions that have begun since the cursor and are
 * still open. If that takes long, the feed's own poll moves the cursor past them. */
static const char quiet_sql[] =
    "SELECT CASE"
    "  WHEN EXISTS ("
    "      SELECT FROM <changes>"
    "      WHERE xid >= pg_snapshot_xmax($1) AND xid < pg_snapshot_xmax(pg_current_snapshot()))"
    "    OR EXISTS ("
    "      SELECT FROM <changes>"
    "      WHERE xid = ANY (ARRAY(SELECT late FROM pg_snapshot_xip($1) late"
    "        WHERE pg_visible_in_snapshot(late, pg_current_snapshot()))))"
    "    OR coalesce((SELECT times FROM <pruned>), 0) <> $2"
    "  THEN false"
    "  ELSE clock_timestamp() - statement_timestamp() < '50 ms' END";

static const char versions_sql[] =
    "SELECT " KW_PG_VERSION("objects", "coalesce($1::text, " KW_PG_RUN ")")
    " FROM (SELECT list::oid[], place FROM unnest($2::text[]) WITH ORDINALITY u(list, place)"
    "   OFFSET 0) feeds(objects, place)"
    " ORDER BY place";
// clang-format on

void kw_pg_member_init(kw_pg_member *member, kw_pg_log *log, const kw_pg_inspection *found) {
    member->found = found;
    member->quiet_sql = kw_sql_expand(&log->table.words, NULL, quiet_sql);
}

enum { SETTINGS, VERSIONS, FIRST_MEMBER };

typedef struct joint_poll {
    kw_poll_member *const *members;
    size_t count;
    kw_instant deadline;
    kw_sql_words memory;
    kw_pg_query *queries;
    PGresult **results;
} joint_poll;

static const kw_pg_member *member_at(const joint_poll *all, size_t index) {
    return (const kw_pg_member *)all->members[index];
}

/* False if memory ran out. The cursors are those that the feeds have just written. */
static bool write_queries(joint_poll *all) {
    const size_t total = FIRST_MEMBER + all->count;
    all->queries = kw_sql_allocate(&all->memory, total * sizeof *all->queries);
    all->results = (PGresult **)kw_sql_allocate(&all->memory, total * sizeof(PGresult *));
    kw_bytes *objects = kw_sql_allocate(&all->memory, all->count * sizeof *objects);
    for (size_t i = 0; i < all->count; i++) {
        const kw_pg_member *member = member_at(all, i);
        char *scratch = kw_sql_allocate(&all->memory, member->shared.cursor.length);
        kw_pg_cursor cursor;
        if (scratch == NULL || !kw_pg_cursor_read(&cursor, member->shared.cursor, scratch)) {
            return false;
        }
        objects[i] = (kw_bytes){member->found->objects, strlen(member->found->objects)};
        all->queries[FIRST_MEMBER + i] = (kw_pg_query){.sql = member->quiet_sql,
                                                       .frequent = true,
                                                       .count = 2,
                                                       .parameters = {cursor.seen, cursor.prunings},
                                                       .result = &all->results[FIRST_MEMBER + i]};
    }
    const char *lists =
        kw_pg_array(&all->memory, objects, all->memory.failed ? 0 : all->count, 0, 1);
    if (all->memory.failed) {
        return false;
    }
    all->queries[SETTINGS] = (kw_pg_query){.sql = KW_PG_POLL_SETTINGS_SQL, .frequent = true};
    all->queries[VERSIONS] = (kw_pg_query){.sql = versions_sql,
                                           .frequent = true,
                                           .count = 2,
                                           .parameters = {NULL, lists},
                                           .result = &all->results[VERSIONS]};
    return true;
}

static kw_status ask(void *argument, kw_pg_connection *connection, kw_error *error) {
    const joint_poll *all = argument;
    all->queries[VERSIONS].parameters[0] = kw_pg_known_run(connection);
    const kw_status status = kw_pg_transact(connection, KW_PG_READ, all->queries,
                                            FIRST_MEMBER + all->count, all->deadline, error);
    for (size_t i = 0; status == KW_OK && i < all->count; i++) {
        const char *version = PQgetvalue(all->results[VERSIONS], (int)i, 0);
        all->members[i]->quiet = kw_pg_is_true(all->results[FIRST_MEMBER + i], 0, 0) &&
                                 strcmp(version, member_at(all, i)->found->version) == 0;
        PQclear(all->results[FIRST_MEMBER + i]);
    }
    PQclear(all->results[VERSIONS]);
    return status;
}

kw_status kw_pg_look_together(void *context, kw_poll_member *const *members, size_t count,
                              kw_instant deadline) {
    const kw_pg_database *database = context;
    joint_poll all = {.members = members, .count = count, .deadline = deadline};
    const kw_status status =
        write_queries(&all) ? kw_pg_use(database->polls, deadline, ask, &all, NULL) : KW_ERR_MEMORY;
    kw_sql_words_free(&all.memory);
    return status;
}
