#include "fixture.h"

#include "redis/net/connection.h"
#include "redis/shared/script.h"

#include <hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEY_SIZE 24

test_server *server;
const char *url;
kw_redis_engine engine;
bool use_stand_in;
bool use_test_clock;
bool lacks_bf_debug;
atomic_size_t round_trips;

static char *stand_in_source;
static char *clock_source;

char *__real_kw_shared_script(kw_redis_engine which, bool windowed);
char *__wrap_kw_shared_script(kw_redis_engine which, bool windowed) {
    char *const script = __real_kw_shared_script(which, windowed);
    char *const debug = script != NULL && lacks_bf_debug ? strstr(script, "BF.DEBUG") : NULL;
    if (debug != NULL) {
        debug[0] = 'X';
    }
    char *joined = NULL;
    if (script != NULL && asprintf(&joined, "%s%s%s", use_stand_in ? stand_in_source : "",
                                   use_test_clock ? clock_source : "", script) < 0) {
        joined = NULL;
    }
    free(script);
    return joined;
}

kw_status __real_kw_redis_connection_flush(kw_redis_connection *connection, kw_instant deadline,
                                           kw_error *error);
kw_status __wrap_kw_redis_connection_flush(kw_redis_connection *connection, kw_instant deadline,
                                           kw_error *error) {
    round_trips++;
    return __real_kw_redis_connection_flush(connection, deadline, error);
}

char *read_text(const char *name) {
    enum { MOST = 16384 };
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", HERE, name);
    FILE *const file = fopen(path, "r");
    assert_non_null(file);
    char *const text = calloc(1, MOST);
    assert_in_range(fread(text, 1, MOST, file), 1, MOST - 1);
    fclose(file);
    return text;
}

const char *module_path(void) {
    const char *const path = getenv("KEYWEIR_REDISBLOOM");
    return path != NULL && path[0] != '\0' ? path : NULL;
}

void start_server(void) {
    const char *const path = module_path();
    printf("RedisBloom: %s\n", path != NULL ? path : "the stand-in");
    server = test_redis_start(path != NULL ? (const char *[]){"--loadmodule", path, NULL} : NULL);
    url = server->url;
    stand_in_source = read_text("stand_in.lua");
    clock_source = read_text("clock.lua");
}

static int start_afresh(kw_redis_engine which) {
    cli("CONFIG SET maxmemory 0\nFLUSHALL");
    engine = which;
    use_stand_in = which == KW_REDIS_BLOOM && module_path() == NULL;
    use_test_clock = lacks_bf_debug = false;
    return 0;
}

int with_bitmap(void **state) {
    (void)state;
    return start_afresh(KW_REDIS_BITMAP);
}

int with_bloom(void **state) {
    (void)state;
    return start_afresh(KW_REDIS_BLOOM);
}

long cli_number(const char *command) {
    char *end;
    const long number = strtol(cli("%s", command), &end, 10);
    assert_string_equal(end, "");
    return number;
}

void bloom_command(const char *command) {
    redisContext *const other = redisConnect("127.0.0.1", server->port);
    redisReply *const reply =
        redisCommand(other, "EVAL %s%s 0 %s", use_stand_in ? stand_in_source : "",
                     "local words = {} for word in ARGV[1]:gmatch('%S+') do "
                     "words[#words + 1] = word end return redis.call(unpack(words))",
                     command);
    assert_true(reply != NULL && reply->type != REDIS_REPLY_ERROR);
    freeReplyObject(reply);
    redisFree(other);
}

void set_clock(int64_t seconds) {
    use_test_clock = true;
    cli("SET clock-offset %lld", (long long)(seconds - time(NULL)));
}

kw_status try_open(kw_redis_filter **filter, kw_redis_filter_options options, kw_error *error) {
    const kw_redis_options where = {.size = sizeof where, .url = url};
    options.size = sizeof options;
    options.engine = options.engine != 0 ? options.engine : engine;
    options.name = options.name != NULL ? options.name : "f";
    options.timeout = options.timeout != 0 ? options.timeout : KW_SECONDS(60);
    return kw_redis_filter_open(filter, &where, &options, error);
}

kw_redis_filter *open_filter(kw_redis_filter_options options) {
    kw_redis_filter *filter;
    kw_error error;
    assert_ok(try_open(&filter, options, &error), &error);
    return filter;
}

kw_redis_filter *create_filter(kw_redis_filter_options options) {
    kw_redis_filter *const filter = open_filter(options);
    bool created = false;
    kw_error error;
    assert_ok(kw_redis_filter_reserve(filter, &created, &error), &error);
    assert_true(created);
    return filter;
}

bool add(kw_redis_filter *filter, const char *key) {
    bool was_new;
    kw_error error;
    assert_ok(kw_redis_filter_add(filter, key, strlen(key), &was_new, &error), &error);
    return was_new;
}

bool holds(kw_redis_filter *filter, const char *key) {
    bool answer;
    kw_error error;
    assert_ok(kw_redis_filter_may_contain(filter, key, strlen(key), &answer, &error), &error);
    return answer;
}

kw_filter_info describe(kw_redis_filter *filter, kw_duration *time_to_live) {
    kw_filter_info info = KW_FILTER_INFO_INIT;
    kw_error error;
    assert_ok(kw_redis_filter_describe(filter, &info, time_to_live, &error), &error);
    return info;
}

void assert_refuses(kw_redis_filter *filter, kw_status status, const char *part) {
    const kw_bytes keys[] = {text_bytes("a"), text_bytes("never added")};
    for (size_t count = 1; count <= 2; count++) {
        kw_error error;
        bool flags[2] = {false, false};
        assert_int_equal(kw_redis_filter_may_contain_many(filter, keys, count, flags, &error),
                         status);
        assert_contains(error.message, part);
        assert_true(flags[0] && flags[count - 1]);
        assert_int_equal(kw_redis_filter_add_many(filter, keys, count, flags, NULL), status);
        assert_false(flags[0] || flags[count - 1]);
    }
    kw_filter_info info = KW_FILTER_INFO_INIT;
    assert_int_equal(kw_redis_filter_describe(filter, &info, NULL, NULL), status);
}

void assert_lost_to_all(kw_redis_filter *filter, kw_redis_filter_options options,
                        const char *part) {
    assert_refuses(filter, KW_ERR_LOST, part);
    kw_redis_filter *const newcomer = open_filter(options);
    assert_refuses(newcomer, KW_ERR_LOST, part);
    kw_redis_filter_close(newcomer);
}

kw_bytes *numbered_keys(size_t first, size_t count) {
    kw_bytes *const keys = calloc(count, sizeof *keys + KEY_SIZE);
    char *text = (char *)(keys + count);
    for (size_t i = 0; i < count; i++, text += KEY_SIZE) {
        keys[i] =
            (kw_bytes){text, (size_t)snprintf(text, KEY_SIZE, "key-%u", (unsigned)(first + i))};
    }
    return keys;
}

size_t count_held(kw_redis_filter *filter, size_t first, size_t count) {
    kw_bytes *const keys = numbered_keys(first, count);
    bool *const answers = calloc(count, sizeof *answers);
    kw_error error;
    assert_ok(kw_redis_filter_may_contain_many(filter, keys, count, answers, &error), &error);
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        held += answers[i];
    }
    free(answers);
    free(keys);
    return held;
}

void add_numbered(kw_redis_filter *filter, size_t first, size_t count) {
    kw_bytes *const keys = numbered_keys(first, count);
    kw_error error;
    assert_ok(kw_redis_filter_add_many(filter, keys, count, NULL, &error), &error);
    free(keys);
}

uint32_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33);
}
