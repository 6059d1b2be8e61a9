#include "fixture.h"

#include "support/redis_cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GENEROUS KW_SECONDS(30)

test_server *fleet_redis;
static test_server *postgres;

static const char *new_postgres_database(void) {
    static int count;
    static char url[320];
    if (postgres == NULL) {
        postgres = test_postgres_start(NULL);
    }
    backends first = {.database = DATABASE_POSTGRES};
    snprintf(first.location, sizeof first.location, "%s", postgres->url);
    test_sql *admin = outsider_open(&first);
    assert_true(test_sql_try(admin, "CREATE DATABASE fleet%d", ++count));
    test_sql_close(admin);
    snprintf(url, sizeof url, "postgresql://postgres@127.0.0.1:%d/fleet%d", postgres->port, count);
    return url;
}

void fleet_install_feed(const fleet *fleet) {
    kw_error error;
    if (fleet->kind != STREAM_FEED) {
        assert_ok(install_triggers(&fleet->backends, &error), &error);
    }
}

void fleet_use_new_database(fleet *fleet) {
    if (fleet->outsider != NULL) {
        test_sql_close(fleet->outsider);
    }
    fleet->backends = fleet->kind == POSTGRES_FEED
                          ? backends_create(DATABASE_POSTGRES, new_postgres_database())
                          : backends_create(DATABASE_SQLITE, NULL);
    fleet->backends.stream_feed = fleet->kind == STREAM_FEED;
    snprintf(fleet->backends.cache_url, sizeof fleet->backends.cache_url, "%s", fleet_redis->url);
    fleet->outsider = outsider_open(&fleet->backends);
    outsider_runs(fleet, INSERT_RANGE, 1, STOCK, "stock");
}

static void note_scan(void *context, uint64_t scanned, uint64_t expected) {
    (void)scanned, (void)expected;
    ((member *)context)->scanned = true;
}

static void note_warning(void *context, kw_log_level level, const char *message) {
    if (level == KW_LOG_WARNING && strstr(message, "saved filter") != NULL) {
        ((member *)context)->warned_of_saved_filter = true;
    }
}

/* Nothing lapses or times out because the machine is busy, unless a test asks for that. */
static void member_init(member *member) {
    member->options = guard_options(&(adapters){.source = &member->source, .feed = &member->feed});
    member->options.context = member;
    member->options.progress = note_scan;
    member->options.log = note_warning;
    member->options.max_lag = GENEROUS;
    member->options.timeout = GENEROUS;
    member->options.cache_timeout = GENEROUS;
    member->options.lease_ttl = GENEROUS;
}

int fleet_set_up(void **state) {
    if (fleet_redis == NULL) {
        fleet_redis = test_redis_start(NULL);
    }
    test_redis_await(fleet_redis, "FLUSHALL", "OK");
    fleet *fleet = calloc(1, sizeof *fleet);
    if (fleet == NULL) {
        return -1;
    }
    fleet->kind = *(feed_kind *)*state;
    *state = fleet;
    fleet_use_new_database(fleet);
    fleet_install_feed(fleet);
    member_init(&fleet->a);
    member_init(&fleet->b);
    snprintf(fleet->snapshot_path, sizeof fleet->snapshot_path, "%s/filter", test_directory());
    return 0;
}

int fleet_tear_down(void **state) {
    fleet *fleet = *state;
    member_close(&fleet->a);
    member_close(&fleet->b);
    test_sql_close(fleet->outsider);
    free(fleet);
    return 0;
}

int fleet_stop_servers(void **state) {
    (void)state;
    test_server_stop(fleet_redis);
    test_server_stop(postgres);
    return 0;
}

typedef struct key_text {
    char text[16];
    size_t length;
} key_text;

static key_text text_of(int key) {
    key_text spelled;
    spelled.length = (size_t)snprintf(spelled.text, sizeof spelled.text, "%d", key);
    return spelled;
}

void outsider_writes(fleet *fleet, int key, const char *value) {
    assert_true(outsider_upsert(fleet->outsider, text_of(key).text, value));
    if (fleet->kind == STREAM_FEED) {
        kw_feed *stream;
        kw_error error;
        assert_ok(feed_open(&stream, &fleet->backends, &error), &error);
        key_text spelled = text_of(key);
        assert_ok(stream->publish(stream->context, &(kw_bytes){spelled.text, spelled.length}, 1,
                                  KW_CHANGE_WRITE, kw_now() + GENEROUS, &error),
                  &error);
        kw_feed_close(stream);
    }
}

static kw_status poll_feed(void *context, kw_poll *poll, kw_error *error) {
    const member *self = context;
    switch (atomic_load(&self->feed_health)) {
    case FEED_CUT_OFF: return kw_fail(error, KW_ERR_IO, "the cable is out");
    case FEED_BEHIND:
        usleep(1000);
        poll->outcome = KW_POLL_MORE;
        return KW_OK;
    default: return self->parts.feed->poll(self->parts.feed->context, poll, error);
    }
}

static kw_status publish(void *context, const kw_bytes *keys, size_t count, kw_change change,
                         kw_instant deadline, kw_error *error) {
    const kw_feed *real = ((member *)context)->parts.feed;
    return real->publish(real->context, keys, count, change, deadline, error);
}

void member_open(fleet *fleet, member *member) {
    kw_error error;
    assert_ok(adapters_open(&member->parts, &fleet->backends, &error), &error);
    member->source = *member->parts.source;
    if (member->load != NULL) {
        member->source.load = member->load;
    }
    member->feed = (kw_feed){.size = sizeof(kw_feed),
                             .context = member,
                             .poll = poll_feed,
                             .publish = fleet->kind == STREAM_FEED ? publish : NULL};
    member->options.cache = member->parts.cache;
    member->scanned = false;
    member->warned_of_saved_filter = false;
    assert_ok(kw_guard_open(&member->guard, &member->options, &error), &error);
    assert_eventually(stats_of(member).filter_trusted);
}

void member_close(member *member) {
    kw_guard_close(member->guard);
    member->guard = NULL;
    adapters_close(&member->parts);
}

kw_stats stats_of(const member *member) {
    kw_stats stats = KW_STATS_INIT;
    kw_error error;
    assert_ok(kw_guard_stats(member->guard, &stats, &error), &error);
    return stats;
}

answer look_up(const member *member, int key, uint32_t flags) {
    key_text spelled = text_of(key);
    kw_call call = {.size = sizeof call, .flags = flags};
    kw_result result;
    kw_get(member->guard, spelled.text, spelled.length, &call, &result, NULL);
    answer seen = {.status = result.status, .layer = result.layer, .stale = result.stale};
    snprintf(seen.value, sizeof seen.value, "%s", result.status == KW_OK ? result.value : "");
    kw_result_release(&result);
    return seen;
}

kw_status check(const member *member, int key) {
    key_text spelled = text_of(key);
    return kw_check(member->guard, spelled.text, spelled.length, NULL, NULL);
}

kw_status report(const member *member, int key, uint32_t flags) {
    key_text spelled = text_of(key);
    kw_call call = {.size = sizeof call, .flags = flags};
    return kw_changed(member->guard, spelled.text, spelled.length, &call, NULL);
}
