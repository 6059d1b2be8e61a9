/* The cache: each entry is a Redis string with an expiry. */
#include "client.h"

#include <stdlib.h>

/* Bounds the memory of a batch, and the time for which one command holds the server. */
#define MAX_ROUND_TRIP_REQUESTS 4096

/* ARGV: expected, value, milliseconds. GETRANGE gives an error for a key of another type, which
 * like any other entry begins with nothing. */
static const char swap_script[] =
    "if ARGV[1] == '' then if redis.call('EXISTS', KEYS[1]) == 0 then return false end\n"
    "elseif redis.pcall('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then return false end\n"
    "return redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])";

typedef struct redis_cache {
    kw_cache interface;
    kw_redis_client *client;
} redis_cache;

/* What a command points into. */
typedef struct wording {
    kw_bytes words[7];
    char digits[KW_DECIMAL_BYTES];
} wording;

typedef struct operation {
    bool repeatable;
    size_t (*phrase)(const kw_cache_request *request, wording *text); /* returns the word count */
    kw_status (*conclude)(kw_cache_request *request, const kw_redis_command *command,
                          kw_error *error);
} operation;

static size_t say(wording *text, const kw_bytes *words, size_t count) {
    memcpy(text->words, words, count * sizeof *words);
    return count;
}

static kw_bytes milliseconds(const kw_cache_request *request, wording *text) {
    const kw_duration rounded_up = (request->ttl - 1) / KW_MILLISECONDS(1) + 1;
    return kw_decimal_unsigned(rounded_up > 0 ? (uint64_t)rounded_up : 1, text->digits);
}

static size_t phrase_get(const kw_cache_request *request, wording *text) {
    return say(text, (kw_bytes[]){kw_text("GET"), request->key}, 2);
}

static size_t phrase_add(const kw_cache_request *request, wording *text) {
    return say(text,
               (kw_bytes[]){kw_text("SET"), request->key, request->value, kw_text("NX"),
                            kw_text("PX"), milliseconds(request, text)},
               6);
}

static size_t phrase_swap(const kw_cache_request *request, wording *text) {
    return say(text,
               (kw_bytes[]){kw_text("EVAL"), kw_text(swap_script), kw_text("1"), request->key,
                            request->expected, request->value, milliseconds(request, text)},
               7);
}

static size_t phrase_remove(const kw_cache_request *request, wording *text) {
    return say(text, (kw_bytes[]){kw_text("DEL"), request->key}, 2);
}

static kw_status hand_over(kw_cache_request *request, const redisReply *entry, kw_error *error) {
    if (entry->type == REDIS_REPLY_NIL) {
        return KW_ABSENT;
    }
    const kw_status status = entry->type == REDIS_REPLY_STRING
                                 ? request->found(request, entry->str, entry->len)
                                 : request->found(request, "", 0);
    return status >= KW_OK ? status : kw_fail(error, status, "no room for an entry from Redis");
}

static kw_status conclude_get(kw_cache_request *request, const kw_redis_command *command,
                              kw_error *error) {
    const redisReply *const reply = command->reply;
    if (reply->type == REDIS_REPLY_NIL || reply->type == REDIS_REPLY_STRING ||
        kw_reply_is_error(reply, "WRONGTYPE")) {
        return hand_over(request, reply, error);
    }
    return kw_redis_expect(command, REDIS_REPLY_STRING, error);
}

static kw_status conclude_store(kw_cache_request *request, const kw_redis_command *command,
                                kw_error *error) {
    (void)request;
    return command->reply->type == REDIS_REPLY_NIL
               ? KW_CONFLICT
               : kw_redis_expect(command, REDIS_REPLY_STATUS, error);
}

static kw_status conclude_remove(kw_cache_request *request, const kw_redis_command *command,
                                 kw_error *error) {
    (void)request;
    return kw_redis_expect(command, REDIS_REPLY_INTEGER, error);
}

/* A second add or swap would find the first one's entry, and report a conflict that never was. */
static const operation getting = {true, phrase_get, conclude_get};
static const operation adding = {false, phrase_add, conclude_store};
static const operation swapping = {false, phrase_swap, conclude_store};
static const operation removing = {true, phrase_remove, conclude_remove};

static kw_redis_command command_for(const operation *kind, const kw_cache_request *request,
                                    wording *text) {
    return (kw_redis_command){.key = request->key,
                              .words = text->words,
                              .word_count = kind->phrase(request, text),
                              .repeatable = kind->repeatable};
}

static kw_status run_one(redis_cache *cache, const operation *kind, kw_cache_request *request,
                         kw_error *error) {
    wording text;
    kw_redis_command command = command_for(kind, request, &text);
    kw_status status = kw_redis_run(cache->client, &command, 1, request->deadline, error);
    if (status == KW_OK) {
        status = kind->conclude(request, &command, error);
    }
    kw_redis_release(&command, 1);
    return status;
}

/* The first failure of a batch is the one that its error describes. */
typedef struct outcome {
    kw_status status;
    kw_error *error; /* NULL once it has been filled */
} outcome;

static kw_status note(outcome *batch, kw_status status) {
    if (status < KW_OK && batch->status == KW_OK) {
        *batch = (outcome){status, NULL};
    }
    return status;
}

static void fail_all(kw_cache_request *const *requests, size_t count, kw_status status) {
    for (size_t i = 0; i < count; i++) {
        requests[i]->status = status;
    }
}

static kw_status note_no_memory(outcome *batch) {
    return note(batch, kw_fail(batch->error, KW_ERR_MEMORY, "out of memory for a Redis batch"));
}

static void run_pipelined(redis_cache *cache, const operation *kind,
                          kw_cache_request *const *requests, size_t count, outcome *batch) {
    kw_redis_command *const commands = malloc(count * (sizeof *commands + sizeof(wording)));
    if (commands == NULL) {
        fail_all(requests, count, note_no_memory(batch));
        return;
    }
    wording *const texts = (wording *)(commands + count);
    for (size_t i = 0; i < count; i++) {
        commands[i] = command_for(kind, requests[i], &texts[i]);
    }
    note(batch, kw_redis_run(cache->client, commands, count, requests[0]->deadline, batch->error));
    for (size_t i = 0; i < count; i++) {
        requests[i]->status =
            commands[i].status != KW_OK
                ? commands[i].status
                : note(batch, kind->conclude(requests[i], &commands[i], batch->error));
    }
    kw_redis_release(commands, count);
    free(commands);
}

/* MGET costs half as much as pipelined GETs, but reads a key of another type as absent. The
 * guard's add then meets a conflict, so the answer still comes from the source. */
static void run_mget(redis_cache *cache, kw_cache_request *const *requests, size_t count,
                     outcome *batch) {
    kw_bytes *const words = malloc((count + 1) * sizeof *words);
    if (words == NULL) {
        fail_all(requests, count, note_no_memory(batch));
        return;
    }
    words[0] = kw_text("MGET");
    for (size_t i = 0; i < count; i++) {
        words[i + 1] = requests[i]->key;
    }
    kw_redis_command command = {.words = words, .word_count = count + 1, .repeatable = true};
    (void)kw_redis_run(cache->client, &command, 1, requests[0]->deadline, batch->error);
    kw_status status = kw_redis_expect(&command, REDIS_REPLY_ARRAY, batch->error);
    if (status == KW_OK && command.reply->elements != count) {
        status = kw_fail(batch->error, KW_ERR_IO, "Redis gave MGET the wrong number of values");
    }
    fail_all(requests, count, note(batch, status));
    for (size_t i = 0; status == KW_OK && i < count; i++) {
        requests[i]->status =
            note(batch, hand_over(requests[i], command.reply->element[i], batch->error));
    }
    kw_redis_release(&command, 1);
    free(words);
}

static kw_status run_many(redis_cache *cache, const operation *kind,
                          kw_cache_request *const *requests, size_t count, kw_error *error) {
    outcome batch = {KW_OK, error};
    for (size_t done = 0, part = 0; done < count; done += part) {
        part = count - done < MAX_ROUND_TRIP_REQUESTS ? count - done : MAX_ROUND_TRIP_REQUESTS;
        if (kind == &getting && part > 1 && !kw_redis_client_is_cluster(cache->client)) {
            run_mget(cache, requests + done, part, &batch);
        } else {
            run_pipelined(cache, kind, requests + done, part, &batch);
        }
    }
    return batch.status;
}

static kw_status get(void *context, kw_cache_request *request, kw_error *error) {
    return run_one(context, &getting, request, error);
}

static kw_status add(void *context, kw_cache_request *request, kw_error *error) {
    return run_one(context, &adding, request, error);
}

static kw_status swap(void *context, kw_cache_request *request, kw_error *error) {
    return run_one(context, &swapping, request, error);
}

static kw_status remove_one(void *context, kw_cache_request *request, kw_error *error) {
    return run_one(context, &removing, request, error);
}

static kw_status get_many(void *context, kw_cache_request *const *requests, size_t count,
                          kw_error *error) {
    return run_many(context, &getting, requests, count, error);
}

static kw_status add_many(void *context, kw_cache_request *const *requests, size_t count,
                          kw_error *error) {
    return run_many(context, &adding, requests, count, error);
}

static kw_status swap_many(void *context, kw_cache_request *const *requests, size_t count,
                           kw_error *error) {
    return run_many(context, &swapping, requests, count, error);
}

static kw_status remove_many(void *context, kw_cache_request *const *requests, size_t count,
                             kw_error *error) {
    return run_many(context, &removing, requests, count, error);
}

static void close_cache(void *context) {
    redis_cache *const cache = context;
    kw_redis_client_close(cache->client);
    free(cache);
}

kw_status kw_redis_cache_open(kw_cache **cache, const kw_redis_options *options, kw_error *error) {
    *cache = NULL;
    redis_cache *const opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a Redis cache");
    }
    const kw_status status = kw_redis_client_open(&opened->client, options, error);
    if (status != KW_OK) {
        close_cache(opened);
        return status;
    }
    opened->interface = (kw_cache){.size = sizeof(kw_cache),
                                   .context = opened,
                                   .get = get,
                                   .add = add,
                                   .swap = swap,
                                   .remove = remove_one,
                                   .get_many = get_many,
                                   .add_many = add_many,
                                   .swap_many = swap_many,
                                   .remove_many = remove_many,
                                   .close = close_cache};
    *cache = &opened->interface;
    return KW_OK;
}
