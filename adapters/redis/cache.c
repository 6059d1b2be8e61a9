/* The cache: each entry is a Redis string with an expiry. */
#include "client.h"
#include "identity.h"

#include <stdlib.h>

/* Bounds the memory of a batch, and the time for which one command holds the server. */
#define MAX_ROUND_TRIP_REQUESTS 4096

/* After a server has refused an offer, gets are plain for so long. */
#define OFFER_PAUSE KW_SECONDS(2)

/* A request's status between the two passes of a get. */
#define ASK_AGAIN KW_WOULD_BLOCK

// clang-format off

/* ARGV: expected, value, milliseconds. A key of another type, like any other entry, begins with
 * nothing. */
static const char swap_script[] =
    "local function call(name, ...)\n"
    "  local reply = redis.pcall(name, KEYS[1], ...)\n"
    "  if type(reply) == 'table' and reply.err then reply.err = reply.err .. ' (' .. name .. ')' end\n"
    "  return reply\n"
    "end\n"
    "local empty = ARGV[1] == ''\n"
    "local found = empty and call('EXISTS') or call('GETRANGE', 0, #ARGV[1] - 1)\n"
    "if type(found) == 'table' then return not found.err:find('WRONGTYPE') and found end\n"
    "if found ~= (empty and 1 or ARGV[1]) then return false end\n"
    "return call('SET', ARGV[2], 'PX', ARGV[3])\n";

/* For use behind a proxy. Returns the entry, and the replication ID of the server that holds it. */
static const char signed_get_script[] =
    "local entry, info = redis.pcall('GET', KEYS[1]), redis.pcall('INFO', 'replication')\n"
    "if type(entry) == 'table' then\n"
    "  if not entry.err:find('WRONGTYPE') then return entry end\n"
    "  entry = ''\n"
    "end\n"
    "return {entry, type(info) == 'string' and info:match('master_replid:%w+') or ''}\n";

// clang-format on

typedef struct redis_cache {
    kw_cache interface;
    kw_redis_client *client;
    kw_redis_watch *watch;
    _Atomic kw_instant offers_resume_at;
} redis_cache;

/* What a command points into. */
typedef struct wording {
    kw_bytes words[7];
    char digits[KW_DECIMAL_BYTES];
} wording;

typedef struct operation {
    bool repeatable;
    size_t (*phrase)(const kw_cache_request *request, wording *text); /* returns the word count */
    kw_status (*conclude)(redis_cache *cache, kw_cache_request *request,
                          const kw_redis_command *command, kw_error *error);
} operation;

/* A guard of release 1.0 sends shorter requests. */
static bool has_new_fields(const kw_cache_request *request) {
    return request->size > offsetof(kw_cache_request, may_add);
}

static bool offers(const kw_cache_request *request) {
    return has_new_fields(request) && request->may_add;
}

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

/* From Redis 7.0 on, this stores the value if there is no entry, and gives the entry otherwise. */
static size_t phrase_offer(const kw_cache_request *request, wording *text) {
    if (!offers(request)) {
        return phrase_get(request, text);
    }
    const size_t count = phrase_add(request, text);
    text->words[count] = kw_text("GET");
    return count + 1;
}

static size_t phrase_signed_get(const kw_cache_request *request, wording *text) {
    return say(
        text, (kw_bytes[]){kw_text("EVAL"), kw_text(signed_get_script), kw_text("1"), request->key},
        4);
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

/* The first connection may have found a proxy after the command was made. */
static kw_status conclude_get(redis_cache *cache, kw_cache_request *request,
                              const kw_redis_command *command, kw_error *error) {
    const redisReply *const reply = command->reply;
    if (reply->type != REDIS_REPLY_NIL && reply->type != REDIS_REPLY_STRING &&
        !kw_reply_is_error(reply, "WRONGTYPE")) {
        return kw_redis_expect(command, REDIS_REPLY_STRING, error);
    }
    return kw_redis_client_is_proxied(cache->client) ? ASK_AGAIN : hand_over(request, reply, error);
}

static kw_status conclude_offer(redis_cache *cache, kw_cache_request *request,
                                const kw_redis_command *command, kw_error *error) {
    if (command->reply->type == REDIS_REPLY_NIL && offers(request)) {
        request->added = true;
        return KW_ABSENT;
    }
    return conclude_get(cache, request, command, error);
}

static kw_status conclude_signed_get(redis_cache *cache, kw_cache_request *request,
                                     const kw_redis_command *command, kw_error *error) {
    if (!kw_reply_is_array(command->reply, 2)) {
        const kw_status status = kw_redis_expect(command, REDIS_REPLY_ARRAY, error);
        return status != KW_OK ? status : kw_fail(error, KW_ERR_IO, "Redis gave a get no entry");
    }
    kw_redis_watch_shard(cache->watch, kw_reply_bytes(command->reply->element[1]));
    return hand_over(request, command->reply->element[0], error);
}

static kw_status conclude_store(redis_cache *cache, kw_cache_request *request,
                                const kw_redis_command *command, kw_error *error) {
    (void)cache, (void)request;
    return command->reply->type == REDIS_REPLY_NIL
               ? KW_CONFLICT
               : kw_redis_expect(command, REDIS_REPLY_STATUS, error);
}

static kw_status conclude_remove(redis_cache *cache, kw_cache_request *request,
                                 const kw_redis_command *command, kw_error *error) {
    (void)request;
    cache->watch->has_removed = true;
    return kw_redis_expect(command, REDIS_REPLY_INTEGER, error);
}

/* A second add or swap would find the first one's entry, and report a conflict that never was. A
 * second offer could put back a lease that a remove has revoked. */
static const operation getting = {true, phrase_get, conclude_get};
static const operation offering = {false, phrase_offer, conclude_offer};
static const operation getting_signed = {true, phrase_signed_get, conclude_signed_get};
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

static void note_sending(kw_cache_request *request, const kw_redis_command *command) {
    if (has_new_fields(request)) {
        request->unsent = command->crowded_out;
        request->added = false;
    }
}

static void run_commands(redis_cache *cache, const operation *kind,
                         kw_cache_request *const *requests, size_t count,
                         kw_redis_command *commands, wording *texts, outcome *batch) {
    for (size_t i = 0; i < count; i++) {
        commands[i] = command_for(kind, requests[i], &texts[i]);
    }
    note(batch, kw_redis_run(cache->client, commands, count, requests[0]->deadline, batch->error));
    for (size_t i = 0; i < count; i++) {
        note_sending(requests[i], &commands[i]);
        requests[i]->status =
            commands[i].status != KW_OK
                ? commands[i].status
                : note(batch, kind->conclude(cache, requests[i], &commands[i], batch->error));
    }
    kw_redis_release(commands, count);
}

static void run_pipelined(redis_cache *cache, const operation *kind,
                          kw_cache_request *const *requests, size_t count, outcome *batch) {
    if (count == 1) {
        kw_redis_command command;
        wording text;
        run_commands(cache, kind, requests, 1, &command, &text, batch);
        return;
    }
    kw_redis_command *const commands = malloc(count * (sizeof *commands + sizeof(wording)));
    if (commands == NULL) {
        fail_all(requests, count, note_no_memory(batch));
        return;
    }
    run_commands(cache, kind, requests, count, commands, (wording *)(commands + count), batch);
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
    if (note(batch, status) == KW_OK && kw_redis_client_is_proxied(cache->client)) {
        status = ASK_AGAIN;
    }
    for (size_t i = 0; i < count; i++) {
        note_sending(requests[i], &command);
        requests[i]->status =
            status != KW_OK
                ? status
                : note(batch, hand_over(requests[i], command.reply->element[i], batch->error));
    }
    kw_redis_release(&command, 1);
    free(words);
}

/* Offers nothing. Requests that it leaves at ASK_AGAIN are settled by a second call. */
static void run_plain_gets(redis_cache *cache, kw_cache_request *const *requests, size_t count,
                           outcome *batch) {
    if (kw_redis_client_is_proxied(cache->client)) {
        run_pipelined(cache, &getting_signed, requests, count, batch);
    } else if (count > 1 && !kw_redis_client_is_cluster(cache->client)) {
        run_mget(cache, requests, count, batch);
    } else {
        run_pipelined(cache, &getting, requests, count, batch);
    }
}

/* A server that is full, read-only or too old refuses an offer, but would still answer a GET. */
static void run_offers(redis_cache *cache, kw_cache_request *const *requests, size_t count,
                       outcome *batch) {
    kw_error cause;
    outcome first_pass = {KW_OK, &cause};
    run_pipelined(cache, &offering, requests, count, &first_pass);
    for (size_t i = 0; i < count; i++) {
        kw_cache_request *const request = requests[i];
        if (request->status == KW_ERR_IO) {
            request->status = ASK_AGAIN;
            cache->offers_resume_at = kw_now() + OFFER_PAUSE;
        } else if (request->status < KW_OK) {
            note(batch, kw_fail(batch->error, request->status, "%s", cause.message));
        }
    }
}

static bool takes_offers(const redis_cache *cache, kw_cache_request *const *requests,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (offers(requests[i])) {
            return !kw_redis_client_is_proxied(cache->client) &&
                   kw_now() >= cache->offers_resume_at;
        }
    }
    return false;
}

static void run_gets(redis_cache *cache, kw_cache_request *const *requests, size_t count,
                     outcome *batch) {
    (takes_offers(cache, requests, count) ? run_offers : run_plain_gets)(cache, requests, count,
                                                                         batch);
    /* Twice at most, since a plain get is left open only once: when a proxy is found. */
    for (;;) {
        size_t open = 0;
        for (size_t i = 0; i < count; i++) {
            open += requests[i]->status == ASK_AGAIN;
        }
        if (open == 0) {
            return;
        }
        kw_cache_request **const again = malloc(open * sizeof(kw_cache_request *));
        for (size_t i = 0, used = 0; i < count; i++) {
            if (requests[i]->status == ASK_AGAIN && again != NULL) {
                again[used++] = requests[i];
            } else if (requests[i]->status == ASK_AGAIN) {
                requests[i]->status = note_no_memory(batch);
            }
        }
        if (again != NULL) {
            run_plain_gets(cache, again, open, batch);
        }
        free((void *)again);
    }
}

static kw_status run_many(redis_cache *cache, const operation *kind,
                          kw_cache_request *const *requests, size_t count, kw_error *error) {
    outcome batch = {KW_OK, error};
    for (size_t done = 0, part = 0; done < count; done += part) {
        part = count - done < MAX_ROUND_TRIP_REQUESTS ? count - done : MAX_ROUND_TRIP_REQUESTS;
        if (kind == &getting) {
            run_gets(cache, requests + done, part, &batch);
        } else {
            run_pipelined(cache, kind, requests + done, part, &batch);
        }
    }
    return batch.status;
}

static kw_status run_one(redis_cache *cache, const operation *kind, kw_cache_request *request,
                         kw_error *error) {
    (void)run_many(cache, kind, &request, 1, error);
    return request->status;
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

static uint64_t incarnation(void *context) {
    const redis_cache *const cache = context;
    return cache->watch->incarnation;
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
    const kw_status status =
        kw_redis_client_open_watched(&opened->client, &opened->watch, options, error);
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
                                   .close = close_cache,
                                   .incarnation = incarnation};
    *cache = &opened->interface;
    return KW_OK;
}
