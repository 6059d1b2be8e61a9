/* What the tests of shared filters have in common. The RedisBloom engine runs against stand_in.lua,
 * or against the real module if KEYWEIR_REDISBLOOM holds its path. */
#ifndef TEST_SHARED_FILTER_FIXTURE_H
#define TEST_SHARED_FILTER_FIXTURE_H

#include "support/redis_cli.h"
#include "support/testing.h"

#include <keyweir/redis_filter.h>

#include <stdatomic.h>

#define DAY INT64_C(86400)

extern test_server *server;
extern const char *url;        /* where handles are opened: at `server`, unless a test changes it */
extern kw_redis_engine engine; /* of the handles that are opened */
extern bool use_stand_in;      /* whether they get stand_in.lua */
extern bool use_test_clock;    /* whether they heed set_clock; not in a cluster */
extern bool lacks_bf_debug;    /* whether that command is unknown to them, as in valkey-bloom */
extern atomic_size_t round_trips;

const char *module_path(void);
void start_server(void);

/* Each empties the server, and chooses an engine. */
int with_bitmap(void **state);
int with_bloom(void **state);
// clang-format off
#define BITMAP_TEST(test) {#test " (bitmap)", test, with_bitmap, NULL, NULL}
#define BLOOM_TEST(test) {#test " (redisbloom)", test, with_bloom, NULL, NULL}
// clang-format on
#define BOTH_TESTS(test) BITMAP_TEST(test), BLOOM_TEST(test)

/* Commands from another client. A BF command has no quoting, and must succeed. */
#define cli(...) test_redis_cli(server, __VA_ARGS__)
long cli_number(const char *command);
void bloom_command(const char *command);
void set_clock(int64_t seconds);

/* The options need no size or engine, and the name defaults to "f". */
kw_status try_open(kw_redis_filter **filter, kw_redis_filter_options options, kw_error *error);
kw_redis_filter *open_filter(kw_redis_filter_options options);
/* Also expects to be the one that creates it. */
kw_redis_filter *create_filter(kw_redis_filter_options options);
#define OPTIONS(...) ((kw_redis_filter_options){__VA_ARGS__})

bool add(kw_redis_filter *filter, const char *key); /* whether it was new */
bool holds(kw_redis_filter *filter, const char *key);
kw_filter_info describe(kw_redis_filter *filter, kw_duration *time_to_live);

/* Expects lookups, adds and describe to fail so, with no answer that reads as "absent". */
void assert_refuses(kw_redis_filter *filter, kw_status status, const char *part);
/* The same with KW_ERR_LOST, for this handle and for a new one with these options. */
void assert_lost_to_all(kw_redis_filter *filter, kw_redis_filter_options options, const char *part);

/* Keys "key-N" from `first` on, in one block for free(). */
kw_bytes *numbered_keys(size_t first, size_t count);
size_t count_held(kw_redis_filter *filter, size_t first, size_t count);
void add_numbered(kw_redis_filter *filter, size_t first, size_t count);

uint32_t next_random(uint64_t *seed);
/* A file beside the tests. The caller frees it. */
char *read_text(const char *name);

#endif
