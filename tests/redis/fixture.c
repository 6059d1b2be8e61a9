#include "fixture.h"

#include "support/redis_tls.h"

#include <stdlib.h>

kw_redis_options options_for(const char *url) {
    kw_redis_options options = KW_REDIS_OPTIONS_INIT;
    options.url = url;
    options.stream = STREAM;
    if (strncmp(url, "rediss", 6) == 0) {
        options.tls_ca_file = test_tls_certificates()->ca;
    }
    return options;
}

kw_cache *open_cache_with(const kw_redis_options *options) {
    kw_cache *cache;
    kw_error error;
    assert_ok(kw_redis_cache_open(&cache, options, &error), &error);
    return cache;
}

kw_cache *open_cache(const char *url) {
    kw_redis_options options = options_for(url);
    return open_cache_with(&options);
}

kw_feed *open_feed_with(const kw_redis_options *options) {
    kw_feed *feed;
    kw_error error;
    assert_ok(kw_redis_feed_open(&feed, options, &error), &error);
    return feed;
}

kw_feed *open_feed(const char *url) {
    kw_redis_options options = options_for(url);
    return open_feed_with(&options);
}

kw_status try_publish(kw_feed *feed, const char *key, kw_duration timeout, kw_error *error) {
    kw_bytes bytes = text_bytes(key);
    return feed->publish(feed->context, &bytes, 1, KW_CHANGE_WRITE, kw_now() + timeout, error);
}

void publish(kw_feed *feed, const char *key) {
    kw_error error;
    assert_ok(try_publish(feed, key, KW_SECONDS(30), &error), &error);
}

void assert_follows(recorded_poll *reader, kw_feed *feed, const char *key) {
    publish(feed, key);
    assert_caught_up(reader, feed);
    assert_true(key_list_has(&reader->keys, key));
    assert_int_equal(reader->keys.count, 1);
}

kw_status try_on(kw_cache *cache, kw_cache_fn *operation, kw_duration timeout, kw_error *error) {
    cache_call call = cache_call_make(text_bytes("k"), text_bytes("v"));
    call.request.deadline = kw_now() + timeout;
    kw_status status = operation(cache->context, &call.request, error);
    free(call.found);
    return status;
}

const char *failure_of(const kw_redis_options *options) {
    static kw_error error;
    kw_cache *cache = open_cache_with(options);
    assert_int_equal(try_on(cache, cache->get, KW_SECONDS(30), &error), KW_ERR_IO);
    kw_cache_close(cache);
    return error.message;
}

kw_status offer(kw_cache *cache, const char *key, bool *added) {
    cache_call call = cache_call_make(text_bytes(key), text_bytes("lease"));
    call.request.may_add = true;
    const kw_status status = cache->get(cache->context, &call.request, NULL);
    *added = call.request.added;
    free(call.found);
    return status;
}

typedef struct watched_get {
    kw_cache_request request;
    const kw_cache *cache;
    uint64_t incarnation;
} watched_get;

static kw_status note_incarnation(kw_cache_request *request, const void *value, size_t length) {
    watched_get *const get = (watched_get *)request;
    assert_int_equal(length, request->value.length);
    assert_memory_equal(value, request->value.data, length);
    get->incarnation = incarnation_of(get->cache);
    return KW_OK;
}

uint64_t incarnation_at_hit(kw_cache *cache, const char *key, const char *value) {
    watched_get get = {cache_call_make(text_bytes(key), text_bytes(value)).request, cache, 0};
    get.request.found = note_incarnation;
    kw_error error;
    assert_ok(cache->get(cache->context, &get.request, &error), &error);
    return get.incarnation;
}

static const char *subject_url;
static test_server *stream_holder;

static void delete_stream(void) {
    test_redis_cli(stream_holder, "DEL " STREAM);
}

static kw_feed *open_subject(void) {
    return open_feed(subject_url);
}

static void trim_stream(void) {
    test_redis_cli(stream_holder, "XTRIM " STREAM " MAXLEN 0");
}

static void stall(bool stalled) {
    (stalled ? test_server_pause : test_server_resume)(stream_holder);
}

int run_conformance(const char *url, test_server *holder) {
    subject_url = url;
    stream_holder = holder;
    kw_cache *cache = open_cache(url);
    int failures = cache_conformance_run(url, cache);
    kw_cache_close(cache);
    return failures + feed_conformance_run(&(feed_subject){.name = url,
                                                           .set_up = delete_stream,
                                                           .open = open_subject,
                                                           .lose_history = trim_stream,
                                                           .stall = stall,
                                                           .clean_up = delete_stream});
}
