/* The database or the disk fails under a guard that follows the database's triggers. */
#include "open_cache.h"
#include "rig.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define HURRY KW_MILLISECONDS(80)
#define PATIENCE KW_SECONDS(10)
#define OTHER_CLIENTS                                                                              \
    " FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"

static test_server *postgres;

static void prepare(rig *setup, test_server *server) {
    rig_prepare(setup, server, open_cache("memory"));
    rig_use_feed(setup, setup->base.feed);
}

/* Leaves some rows cached, and others that need a load. */
static void start_half_warm(rig *setup, test_server *server) {
    prepare(setup, server);
    rig_start(setup);
    rig_change(setup);
}

/* Lookups that need the database fail by their deadline; the cache still answers the others. */
static void endure_outage(rig *setup) {
    const uint64_t earlier_hits = rig_stats(setup).cache_hits;
    assert_true(rig_traffic(setup, HURRY, 0).unanswered >= RIG_IDS / 4);
    assert_true(rig_stats(setup).cache_hits > earlier_hits);
}

static void endure_until_trust_lapses(rig *setup) {
    endure_outage(setup);
    assert_eventually(!rig_stats(setup).filter_trusted);
    endure_outage(setup);
}

/* The guard serves again, and its feed brings it writes that nobody reports. */
static void recover_and_close(rig *setup) {
    rig_await_recovery(setup);
    rig_write(setup);
    assert_eventually(rig_traffic(setup, PATIENCE, KW_FRESH).unanswered == 0);
    rig_await_recovery(setup);
    rig_close(setup);
}

static void sqlite_locked(void **state) {
    (void)state;
    rig setup;
    start_half_warm(&setup, NULL);
    database_run(&setup.base, "BEGIN EXCLUSIVE");
    endure_until_trust_lapses(&setup);
    database_run(&setup.base, "COMMIT");
    recover_and_close(&setup);
}

static long queries_waiting(rig *setup) {
    database_run(&setup->base, "SELECT pg_stat_clear_snapshot()");
    return database_run(&setup->base,
                        "SELECT count(*)" OTHER_CLIENTS " AND wait_event_type = 'Lock'");
}

static void postgres_locked(void **state) {
    (void)state;
    rig setup;
    start_half_warm(&setup, postgres);
    database_run(&setup.base, "BEGIN; LOCK TABLE items");
    endure_outage(&setup);
    endure_outage(&setup);
    /* Loads that the guard gave up on do not pile up in the server. The feed may wait too. */
    assert_eventually(queries_waiting(&setup) <= RIG_MAX_LOADS + 1);
    database_run(&setup.base, "COMMIT");
    recover_and_close(&setup);
}

static void postgres_hung(void **state) {
    (void)state;
    rig setup;
    start_half_warm(&setup, postgres);
    test_server_pause(postgres);
    endure_until_trust_lapses(&setup);
    test_server_resume(postgres);
    recover_and_close(&setup);
}

static void postgres_restarted(void **state) {
    (void)state;
    rig setup;
    start_half_warm(&setup, postgres);
    test_server_kill(postgres);
    endure_until_trust_lapses(&setup);
    test_server_restart(postgres);
    recover_and_close(&setup);
}

static void postgres_connections_killed(void **state) {
    (void)state;
    rig setup;
    start_half_warm(&setup, postgres);
    for (int round = 0; round < 3; round++) {
        assert_true(
            database_run(&setup.base, "SELECT count(pg_terminate_backend(pid))" OTHER_CLIENTS) > 0);
        rig_traffic(&setup, PATIENCE, 0);
        rig_await_recovery(&setup);
        rig_change(&setup);
    }
    recover_and_close(&setup);
}

static struct rlimit usual_limit;

/* The nearest thing to a full disk that needs no privilege: a short write, and then errors. */
static void fill_the_disk(void) {
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual_limit.rlim_max}), 0);
}

static int free_the_disk(void **state) {
    (void)state;
    return setrlimit(RLIMIT_FSIZE, &usual_limit);
}

/* Fails if a draft lies beside it. */
static ino_t identify_file(const char *path) {
    char pattern[320];
    snprintf(pattern, sizeof pattern, "%s*", path);
    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    globfree(&files);
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_ino;
}

static void disk_full_while_saving(void **state) {
    char path[300];
    snprintf(path, sizeof path, "%s/filter", test_directory());
    rig setup;
    prepare(&setup, NULL);
    setup.options.snapshot_path = path;
    setup.options.early_rebuild_gap = KW_FOREVER;
    rig_start(&setup);
    kw_guard_close(setup.guard);
    const ino_t saved = identify_file(path);
    rig_start(&setup);
    rig_change(&setup);

    fill_the_disk();
    kw_error error;
    assert_int_equal(kw_guard_save(setup.guard, &error), KW_ERR_IO);
    assert_contains(error.message, path);
    assert_ok(kw_guard_rebuild(setup.guard, NULL, &error), &error);
    assert_true(rig_stats(&setup).snapshot_errors > 0);
    rig_await_recovery(&setup);
    kw_guard_close(setup.guard);
    free_the_disk(state);

    /* The older file is whole, and the feed supplies the rows that it lacks. */
    assert_int_equal(identify_file(path), saved);
    rig_start(&setup);
    assert_int_equal(rig_stats(&setup).snapshot_errors, 0);
    assert_int_equal(rig_stats(&setup).rebuild_keys_scanned, 0);
    assert_ok(kw_guard_save(setup.guard, &error), &error);
    recover_and_close(&setup);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sqlite_locked),
        cmocka_unit_test(postgres_locked),
        cmocka_unit_test(postgres_hung),
        cmocka_unit_test(postgres_restarted),
        cmocka_unit_test(postgres_connections_killed),
        cmocka_unit_test_teardown(disk_full_while_saving, free_the_disk),
    };
    getrlimit(RLIMIT_FSIZE, &usual_limit);
    postgres = test_postgres_start(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(postgres);
    return failures;
}
