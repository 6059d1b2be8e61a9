/* Guards that share a real database and a real Redis. */
#ifndef FLEET_FIXTURE_H
#define FLEET_FIXTURE_H

#include "history/outsider.h"
#include "support/servers.h"
#include "support/testing.h"

#include <stdatomic.h>

/* The table starts with the rows 1 to STOCK, each with the value "stock". */
enum { STOCK = 200 };

/* A format that takes the first key, the last key and the value. */
#define INSERT_RANGE                                                                               \
    "WITH RECURSIVE keys(id) AS (SELECT %d UNION ALL SELECT id + 1 FROM keys WHERE id < %d)"       \
    " INSERT INTO " TABLE " SELECT id, '%s' FROM keys"

typedef enum feed_kind { SQLITE_FEED, POSTGRES_FEED, STREAM_FEED } feed_kind;

typedef enum feed_health { FEED_WELL, FEED_CUT_OFF, FEED_BEHIND } feed_health;

typedef struct member {
    /* A test may change these two before member_open. `load` replaces the source's. */
    kw_guard_options options;
    kw_status (*load)(void *context, kw_load *load, kw_error *error);

    kw_guard *guard;
    adapters parts;
    kw_source source;
    kw_feed feed;
    _Atomic feed_health feed_health;
    atomic_bool scanned;
    atomic_bool warned_of_saved_filter;
} member;

typedef struct fleet {
    feed_kind kind;
    backends backends;
    test_sql *outsider;
    member a, b;
    char snapshot_path[320];
} fleet;

extern test_server *fleet_redis;

/* For cmocka. A test's state starts as a feed_kind's address, and becomes its fleet. */
int fleet_set_up(void **state);
int fleet_tear_down(void **state);
int fleet_stop_servers(void **state);

#define ON_FEED(test, kind)                                                                        \
    {                                                                                              \
#test " (" #kind ")", test, fleet_set_up, fleet_tear_down, &(feed_kind) {                  \
            kind                                                                                   \
        }                                                                                          \
    }

/* Points the fleet at a new database with the stock in it. */
void fleet_use_new_database(fleet *fleet);
void fleet_install_feed(const fleet *fleet);

#define outsider_runs(fleet, ...)                                                                  \
    do {                                                                                           \
        if (!test_sql_try((fleet)->outsider, __VA_ARGS__)) {                                       \
            fail_msg("%s", test_sql_error((fleet)->outsider));                                     \
        }                                                                                          \
    } while (0)

/* Writes a row without telling a guard. If the feed is a stream, it is published there. */
void outsider_writes(fleet *fleet, int key, const char *value);

/* Returns once the guard trusts its filter. */
void member_open(fleet *fleet, member *member);
void member_close(member *member);
kw_stats stats_of(const member *member);

/* What a lookup gave. Any thread may make these calls. */
typedef struct answer {
    kw_status status;
    kw_layer layer;
    bool stale;
    char value[16];
} answer;

answer look_up(const member *member, int key, uint32_t flags);
kw_status check(const member *member, int key);
kw_status report(const member *member, int key, uint32_t flags);

#define assert_found(member, key, flags, expected)                                                 \
    do {                                                                                           \
        answer found_ = look_up(member, key, flags);                                               \
        assert_int_equal(found_.status, KW_OK);                                                    \
        assert_string_equal(found_.value, expected);                                               \
    } while (0)

#endif
