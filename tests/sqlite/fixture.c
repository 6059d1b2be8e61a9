#include "fixture.h"

#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

sqlite3 *db;
const char *db_path;
kw_sqlite_options options;
kw_error error;
const kw_call patient_call = {.size = sizeof(kw_call), .timeout = KW_SECONDS(30)};
kw_guard *guard;
kw_source *source;
kw_feed *feed;
recorded_scan scan;
recorded_poll reader;

static char directory[64];

const char *beside_database(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

static sqlite3 *connect_to(const char *path) {
    sqlite3 *opened;
    assert_int_equal(sqlite3_open(path, &opened), SQLITE_OK);
    sqlite3_busy_timeout(opened, 20000);
    sqlite3_exec(opened, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return opened;
}

int fixture_set_up(void **state) {
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/keyweir-sqlite-XXXXXX");
    assert_non_null(mkdtemp(directory));
    db_path = strdup(beside_database("test.db"));
    db = connect_to(db_path);
    options = (kw_sqlite_options){.size = sizeof options,
                                  .path = db_path,
                                  .table = "items",
                                  .key_column = "id",
                                  .value_expression = "value"};
    return 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

int fixture_tear_down(void **state) {
    (void)state;
    kw_guard_close(guard);
    kw_source_close(source);
    kw_feed_close(feed);
    key_list_clear(&scan.keys);
    recorded_poll_clear(&reader);
    guard = NULL;
    source = NULL;
    feed = NULL;
    scan = (recorded_scan){0};
    reader = (recorded_poll){0};
    sqlite3_close_v2(db);
    free((void *)db_path);
    return nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int keep_number(void *number, int count, char **values, char **names) {
    (void)count, (void)names;
    *(int64_t *)number = values[0] != NULL ? strtoll(values[0], NULL, 10) : 0;
    return 0;
}

static int64_t execute(const char *format, va_list arguments) {
    int64_t number = 0;
    char *sql = sqlite3_vmprintf(format, arguments);
    if (sqlite3_exec(db, sql, keep_number, &number, NULL) != SQLITE_OK) {
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    }
    sqlite3_free(sql);
    return number;
}

void run_sql(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    execute(format, arguments);
    va_end(arguments);
}

int64_t query_number(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int64_t number = execute(format, arguments);
    va_end(arguments);
    return number;
}

void create_items(const char *key_declaration) {
    run_sql("CREATE TABLE items(id %s, value)", key_declaration);
}

void insert_range(int64_t first, int64_t last) {
    run_sql("WITH RECURSIVE n(i) AS (SELECT %lld UNION ALL SELECT i + 1 FROM n WHERE i < %lld)"
            " INSERT INTO items(id, value) SELECT i, i FROM n",
            (long long)first, (long long)last);
}

void open_source(void) {
    kw_source_close(source);
    assert_ok(kw_sqlite_source_open(&source, &options, &error), &error);
}

void open_feed(void) {
    kw_feed_close(feed);
    assert_ok(kw_sqlite_feed_open(&feed, &options, &error), &error);
}

void open_guard(const kw_feed *followed) {
    kw_guard_options guarding = {.size = sizeof guarding,
                                 .name = "items",
                                 .source = source,
                                 .feed = followed,
                                 .sole_writer = followed == NULL};
    assert_ok(kw_guard_open(&guard, &guarding, &error), &error);
}

void run_program(const char *const *arguments) {
    pid_t child;
    int status;
    assert_int_equal(posix_spawnp(&child, arguments[0], NULL, NULL, (char **)arguments, environ),
                     0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

void save_database(const char *name) {
    run_sql("PRAGMA wal_checkpoint(TRUNCATE)");
    run_program((const char *[]){"cp", db_path, beside_database(name), NULL});
}

void restore_database(const char *name, restore_method method) {
    const char *saved = beside_database(name);
    if (method == BY_BACKUP_API) {
        sqlite3 *from = connect_to(saved);
        sqlite3_backup *backup = sqlite3_backup_init(db, "main", from, "main");
        assert_int_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
        sqlite3_backup_finish(backup);
        sqlite3_close(from);
        return;
    }
    run_sql("PRAGMA wal_checkpoint(TRUNCATE)");
    sqlite3_close(db);
    run_program((const char *[]){method == BY_COPYING ? "cp" : "mv", saved, db_path, NULL});
    db = connect_to(db_path);
}
