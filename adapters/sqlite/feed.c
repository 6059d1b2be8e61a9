/* A poll says "caught up" only if, within one snapshot of the file that is at the path now:
 * - the triggers are as they were installed, and the schema shows that they were never away;
 * - the cursor's own entry is still there, with the same tag;
 * - the entries after it have no holes, and the last of them was delivered. */
#include "cursor.h"
#include "install.h"
#include "log.h"
#include "number.h"
#include "spelling.h"

#include <stdlib.h>

enum { POLL_ENTRIES = 4096, POLL_BYTES = 1 << 20, PRUNE_ENTRIES = 16384 };

/* How long a poll waits for the write lock, to prune or to repair. */
#define PRUNE_WAIT KW_MILLISECONDS(5)
#define REPAIR_WAIT KW_MILLISECONDS(50)

typedef struct sqlite_feed {
    kw_feed interface;
    kw_sqlite_table table;
    kw_sqlite_speller speller;
    kw_sqlite_log log;
    int64_t schema_epoch;
    kw_instant next_pruning;
} sqlite_feed;

static int64_t milliseconds_ago(kw_duration span) {
    return kw_sqlite_wall_clock() / KW_MILLISECONDS(1) - span / KW_MILLISECONDS(1);
}

static void limit_lock_wait(sqlite_feed *feed, kw_duration wait) {
    kw_sqlite_connection *connection = &feed->log.connection;
    kw_instant limit = kw_now() + wait;
    connection->lock_deadline = limit < connection->deadline ? limit : connection->deadline;
}

/* KW_ABSENT, with the cause in `error`, if writes are not being logged. */
static kw_status begin_reading(sqlite_feed *feed, kw_error *error) {
    kw_sqlite_connection *connection = &feed->log.connection;
    kw_status status = kw_sqlite_begin_read(connection, error);
    if (status != KW_OK || connection->adopted) {
        return status;
    }
    status = kw_sqlite_check_installed(connection, error);
    if (status == KW_OK) {
        status = kw_sqlite_schema_epoch(connection, &feed->schema_epoch, error);
    }
    connection->adopted = status == KW_OK;
    return status;
}

static kw_sqlite_cursor cursor_at(const sqlite_feed *feed, const kw_sqlite_entry *entry) {
    return (kw_sqlite_cursor){entry->seq, entry->tag, feed->schema_epoch,
                              (int64_t)feed->log.connection.file.st_ino};
}

static kw_status stopped(const sqlite_feed *feed, kw_status status, kw_error *error) {
    return kw_fail(error, status, "SQLite %s: the poll was stopped: %s", feed->table.path,
                   kw_status_name(status));
}

static kw_status advance(sqlite_feed *feed, kw_poll *poll, const kw_sqlite_entry *entry,
                         kw_error *error) {
    char text[KW_SQLITE_CURSOR_LENGTH + 1];
    kw_sqlite_cursor cursor = cursor_at(feed, entry);
    kw_sqlite_cursor_write(&cursor, text);
    kw_status status = poll->advance(poll, text, KW_SQLITE_CURSOR_LENGTH);
    return status == KW_OK ? KW_OK : stopped(feed, status, error);
}

static kw_status report_gap(sqlite_feed *feed, kw_poll *poll, kw_error *error) {
    kw_sqlite_entry head;
    kw_status status = kw_sqlite_log_newest(&feed->log, &head, error);
    poll->outcome = KW_POLL_GAP;
    return status == KW_OK ? advance(feed, poll, &head, error) : status;
}

static kw_status deliver(sqlite_feed *feed, kw_poll *poll, const kw_sqlite_entry *entry,
                         size_t *bytes, kw_error *error) {
    char room[KW_SQLITE_NUMBER_SIZE];
    kw_bytes key;
    kw_status status = kw_sqlite_key_of_value(&feed->speller, entry->key, room, &key);
    if (status == KW_OK) {
        *bytes += key.length;
        status = poll->changed(poll, key.data, key.length, (kw_change)entry->kind);
    }
    return status == KW_OK || status == KW_ABSENT ? KW_OK : stopped(feed, status, error);
}

/* Delivers the entries after `last`, which the log has just read. */
static kw_status deliver_after(sqlite_feed *feed, kw_poll *poll, kw_sqlite_entry last,
                               kw_error *error) {
    poll->outcome = KW_POLL_MORE;
    size_t bytes = 0;
    for (int count = 0; count < POLL_ENTRIES && bytes < POLL_BYTES; count++) {
        kw_sqlite_entry entry;
        kw_status status = kw_sqlite_log_next(&feed->log, &entry, error);
        if (status == KW_ABSENT) {
            poll->outcome = KW_POLL_CAUGHT_UP;
            break;
        }
        if (status != KW_OK) {
            return status;
        }
        if (entry.seq - 1 != last.seq ||
            (entry.kind != KW_CHANGE_WRITE && entry.kind != KW_CHANGE_DELETE)) {
            return report_gap(feed, poll, error);
        }
        status = deliver(feed, poll, &entry, &bytes, error);
        if (status != KW_OK) {
            return status;
        }
        last = entry;
    }
    return advance(feed, poll, &last, error);
}

static kw_status start(sqlite_feed *feed, kw_poll *poll, kw_error *error) {
    int64_t since = milliseconds_ago(poll->history);
    kw_sqlite_entry entry;
    kw_status status = kw_sqlite_log_before(&feed->log, since, &entry, error);
    if (status == KW_OK) {
        status = kw_sqlite_log_seek(&feed->log, entry.seq, &entry, error);
    }
    if (status != KW_OK) {
        return status;
    }
    if (entry.at >= since && entry.kind != KW_SQLITE_FIRST_INSTALL) {
        int64_t now = milliseconds_ago(0);
        /* Less two, since both times were rounded down. */
        kw_duration whole = entry.at < now - 2 ? KW_MILLISECONDS(now - 2 - entry.at) : 0;
        poll->history = whole < poll->history ? whole : poll->history;
    }
    return deliver_after(feed, poll, entry, error);
}

static kw_status resume(sqlite_feed *feed, kw_poll *poll, kw_error *error) {
    kw_sqlite_cursor theirs;
    kw_sqlite_entry entry;
    kw_status status = kw_sqlite_cursor_parse(&theirs, poll->cursor)
                           ? kw_sqlite_log_seek(&feed->log, theirs.seq, &entry, error)
                           : KW_ABSENT;
    if (status != KW_OK) {
        return status == KW_ABSENT ? report_gap(feed, poll, error) : status;
    }
    kw_sqlite_cursor ours = cursor_at(feed, &entry);
    bool same = ours.seq == theirs.seq && ours.tag == theirs.tag && ours.schema == theirs.schema &&
                ours.inode == theirs.inode;
    return same ? deliver_after(feed, poll, entry, error) : report_gap(feed, poll, error);
}

/* KW_ABSENT if the log or a trigger is missing, and KW_CONFLICT if the log is empty. */
static kw_status read_changes(sqlite_feed *feed, kw_poll *poll, kw_error *error) {
    kw_status status = begin_reading(feed, error);
    if (status == KW_OK) {
        status = poll->cursor.length == 0 ? start(feed, poll, error) : resume(feed, poll, error);
        if (status == KW_ABSENT) {
            kw_fail(error, KW_ERR_IO, "SQLite %s: the change log of %s was emptied",
                    feed->table.path, feed->table.name);
            status = KW_CONFLICT;
        }
    }
    return kw_sqlite_end_read(&feed->log.connection, status);
}

static kw_status repair_and_read(sqlite_feed *feed, kw_poll *poll, bool only_empty,
                                 kw_error *error) {
    if (!only_empty && !feed->table.options.keep_installed) {
        return KW_ERR_IO;
    }
    kw_error cause;
    limit_lock_wait(feed, REPAIR_WAIT);
    kw_status status = only_empty ? kw_sqlite_log_restart(&feed->log, &cause)
                                  : kw_sqlite_install(&feed->log.connection, &cause);
    if (status != KW_OK) {
        return kw_fail(error, status, "cannot repair the change log of %s: %s", feed->table.name,
                       cause.message);
    }
    status = read_changes(feed, poll, error);
    return status > 0 ? KW_ERR_IO : status;
}

/* The newest expired entry stays: it is where the cursors of a quiet table point, and it shows from
 * when the log is whole. KW_OK if there is more to prune. */
static kw_status prune_some(sqlite_feed *feed) {
    kw_sqlite_entry oldest = {0};
    kw_sqlite_entry kept = {0};
    limit_lock_wait(feed, PRUNE_WAIT);
    kw_status status = begin_reading(feed, NULL);
    if (status == KW_OK) {
        status = kw_sqlite_log_seek(&feed->log, 0, &oldest, NULL);
    }
    if (status == KW_OK) {
        int64_t expiry = milliseconds_ago(feed->table.options.retention);
        status = kw_sqlite_log_before(&feed->log, expiry, &kept, NULL);
    }
    if (kw_sqlite_end_read(&feed->log.connection, status) != KW_OK) {
        return status;
    }
    return kept.seq == oldest.seq ? KW_ABSENT
                                  : kw_sqlite_log_prune(&feed->log, kept.seq, PRUNE_ENTRIES, NULL);
}

/* A failure is no reason to fail the poll: the log is only longer until the next try. */
static void prune_if_due(sqlite_feed *feed) {
    if (kw_now() < feed->next_pruning) {
        return;
    }
    kw_status status = prune_some(feed);
    if (status != KW_OK) {
        kw_duration pause = feed->table.options.retention / 60;
        kw_duration longest = status == KW_ERR_TIMEOUT ? KW_MILLISECONDS(250) : KW_MINUTES(1);
        feed->next_pruning = kw_now() + (pause < longest ? pause : longest);
    }
}

static kw_status poll_feed(void *context, kw_poll *poll, kw_error *error) {
    sqlite_feed *feed = context;
    kw_sqlite_set_deadline(&feed->log.connection, poll->deadline);
    kw_status status = read_changes(feed, poll, error);
    bool broken = status != KW_ERR_TIMEOUT && status != KW_ERR_MEMORY && status != KW_ERR_CANCELLED;
    if (status > 0) {
        status = repair_and_read(feed, poll, status == KW_CONFLICT, error);
    }
    if (status != KW_OK) {
        poll->outcome = broken ? KW_POLL_BROKEN : KW_POLL_MORE;
    } else if (poll->outcome == KW_POLL_CAUGHT_UP) {
        prune_if_due(feed);
    }
    return status;
}

static void close_feed(void *context) {
    sqlite_feed *feed = context;
    kw_sqlite_log_clear(&feed->log);
    kw_sqlite_speller_clear(&feed->speller);
    kw_sqlite_table_clear(&feed->table);
    free(feed);
}

static kw_status set_up(sqlite_feed *feed, kw_error *error) {
    kw_sqlite_connection *connection = &feed->log.connection;
    kw_status status = kw_sqlite_log_init(&feed->log, &feed->table, error);
    kw_sqlite_set_deadline(connection, kw_now() + KW_SQLITE_PATIENCE);
    if (status == KW_OK && feed->table.options.keep_installed) {
        status = kw_sqlite_install(connection, error);
    }
    if (status == KW_OK) {
        status = kw_sqlite_end_read(connection, begin_reading(feed, error));
    }
    if (status != KW_OK) {
        return status == KW_ABSENT ? KW_ERR_IO : status;
    }
    /* The guard's spellings are fixed, so its filter is no good once the column's equality changes.
     */
    connection->expected = &feed->speller.equality;
    feed->interface =
        (kw_feed){.size = sizeof(kw_feed), .context = feed, .poll = poll_feed, .close = close_feed};
    return kw_sqlite_speller_init(&feed->speller, connection->column.equality,
                                  feed->table.options.binding, error);
}

kw_status kw_sqlite_feed_open(kw_feed **feed, const kw_sqlite_options *options, kw_error *error) {
    if (feed == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_sqlite_feed_open: feed is NULL");
    }
    *feed = NULL;
    sqlite_feed *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return kw_sql_out_of_memory(error);
    }
    kw_status status = kw_sqlite_table_init(&made->table, options, error);
    if (status == KW_OK) {
        status = set_up(made, error);
    }
    if (status != KW_OK) {
        close_feed(made);
        return status;
    }
    *feed = &made->interface;
    return KW_OK;
}
