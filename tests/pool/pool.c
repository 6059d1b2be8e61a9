#include "common/pool.h"
#include "support/failing_allocator.h"
#include "support/testing.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The far end. A connection is a counter of its users. */
static struct {
    atomic_int made;
    atomic_int open;
    atomic_int limit;
    atomic_int violations;
    atomic_bool refusing;
} backend;

static kw_status dial(void *context, kw_instant deadline, void **connection, kw_error *error) {
    (void)context;
    (void)deadline;
    if (backend.refusing || (*connection = calloc(1, sizeof(atomic_int))) == NULL) {
        return kw_fail(error, KW_ERR_IO, "refused");
    }
    backend.made++;
    backend.violations += ++backend.open > backend.limit;
    return KW_OK;
}

static void hang_up(void *context, void *connection) {
    (void)context;
    sched_yield();
    free(connection);
    backend.open--;
}

static kw_status try_open(kw_pool **pool, kw_pool_settings settings, kw_error *error) {
    settings.name = "backend";
    settings.connect = dial;
    settings.disconnect = hang_up;
    backend.made = 0;
    backend.limit = settings.max_connections != 0 ? (int)settings.max_connections : 16;
    return kw_pool_open(pool, &settings, error);
}

static kw_pool *open_pool(kw_pool_settings settings) {
    kw_pool *pool = NULL;
    assert_ok(try_open(&pool, settings, NULL), NULL);
    assert_int_equal(backend.made, 0);
    return pool;
}

static void close_pool(kw_pool *pool) {
    kw_pool_close(pool);
    assert_int_equal(backend.open, 0);
    assert_int_equal(backend.violations, 0);
}

static void *take(kw_pool *pool) {
    void *connection = NULL;
    assert_ok(kw_pool_take(pool, kw_now() + KW_SECONDS(30), &connection, NULL), NULL);
    return connection;
}

static void the_latest_idle_connection_is_reused_up_to_max_idle(void **state) {
    (void)state;
    kw_pool *pool = open_pool((kw_pool_settings){.max_idle = 2});
    void *connections[] = {take(pool), take(pool), take(pool)};
    for (size_t i = 0; i < 3; i++) {
        kw_pool_give(pool, connections[i], true);
    }
    assert_int_equal(backend.open, 2);
    assert_ptr_equal(take(pool), connections[1]);
    kw_pool_drop_idle(pool);
    assert_int_equal(backend.open, 1);
    kw_pool_give(pool, connections[1], false);
    assert_int_equal(backend.open, 0);
    close_pool(pool);
}

static void a_wait_ends_at_the_deadline_or_max_wait(void **state) {
    (void)state;
    const kw_duration brief = KW_MILLISECONDS(20);
    const kw_duration limits[][2] = {{brief, 0}, {brief, KW_FOREVER}, {KW_FOREVER, brief}};
    for (size_t i = 0; i < 3; i++) {
        kw_pool *pool =
            open_pool((kw_pool_settings){.max_connections = 1, .max_wait = limits[i][1]});
        void *held = take(pool);
        void *second = NULL;
        kw_error error;
        kw_instant start = kw_now();
        assert_int_equal(kw_pool_take(pool, kw_after(start, limits[i][0]), &second, &error),
                         KW_ERR_TIMEOUT);
        assert_true(kw_now() - start >= brief);
        assert_contains(error.message, "backend");
        kw_pool_give(pool, held, true);
        close_pool(pool);
    }
}

static void a_failed_connect_frees_its_place(void **state) {
    (void)state;
    kw_pool *pool = open_pool((kw_pool_settings){.max_connections = 1});
    void *connection = NULL;
    backend.refusing = true;
    assert_int_equal(kw_pool_take(pool, KW_FOREVER, &connection, NULL), KW_ERR_IO);
    backend.refusing = false;
    kw_pool_give(pool, take(pool), true);
    close_pool(pool);
}

/* A lost wake-up leaves a thread waiting for ever. */
static void *contend(void *pool) {
    for (int i = 0; i < 100; i++) {
        void *connection = NULL;
        if (kw_pool_take(pool, KW_FOREVER, &connection, NULL) != KW_OK) {
            backend.violations++;
            break;
        }
        atomic_int *users = connection;
        backend.violations += ++*users != 1;
        sched_yield();
        --*users;
        kw_pool_give(pool, connection, i % 5 != 0);
        if (i % 7 == 0) {
            kw_pool_drop_idle(pool);
        }
    }
    return NULL;
}

static void threads_never_share_a_connection_or_pass_the_limit(void **state) {
    (void)state;
    kw_pool *pool = open_pool((kw_pool_settings){.max_connections = 3});
    pthread_t threads[8];
    for (size_t i = 0; i < 8; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, contend, pool), 0);
    }
    for (size_t i = 0; i < 8; i++) {
        pthread_join(threads[i], NULL);
    }
    close_pool(pool);
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    kw_pool *pool = NULL;
    kw_error error;
    assert_int_equal(try_open(&pool, (kw_pool_settings){.max_wait = -1}, &error), KW_ERR_INVALID);
    assert_contains(error.message, "max_wait");
    assert_int_equal(try_open(&pool, (kw_pool_settings){.max_connections = UINT32_MAX}, &error),
                     KW_ERR_INVALID);
    assert_contains(error.message, "max_connections");
}

static void open_without_memory(void *context) {
    (void)context;
    kw_pool *pool = NULL;
    kw_status status = try_open(&pool, (kw_pool_settings){0}, NULL);
    assert_int_equal(status, pool != NULL ? KW_OK : KW_ERR_MEMORY);
    close_pool(pool);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    allocator_sweep(open_without_memory, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_idle_connection_is_reused_up_to_max_idle),
        cmocka_unit_test(a_wait_ends_at_the_deadline_or_max_wait),
        cmocka_unit_test(a_failed_connect_frees_its_place),
        cmocka_unit_test(threads_never_share_a_connection_or_pass_the_limit),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
