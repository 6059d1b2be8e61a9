#include "stream.h"

#include <stdlib.h>
#include <sys/random.h>

/* Keys share an entry up to these limits, which with max_length bound the stream's memory. */
#define MAX_RECORD_KEYS 16
#define MAX_RECORD_KEY_BYTES 1024
/* Bounds the time for which one script holds the server. */
#define MAX_SCRIPT_RECORDS 256

/* EVAL, the script, the key count, the key, and the three arguments below. */
#define COMMON_WORDS 7

/* Both scripts begin with this. ARGV: the length limit, whether the stream was seen, a marker.
 *
 * A run is a stretch of entries that one incarnation of one primary wrote with nothing lost between
 * them, and each entry names its run. Unless the newest entry ever written is still there and is of
 * this incarnation, a marker begins a new run. Only a stream that has lost nothing has an entry
 * number 0. */
#define OPEN_STREAM                                                                                \
    "local key, replication = KEYS[1], redis.call('INFO', 'replication')\n"                        \
    "if not replication:find('role:master', 1, true) then\n"                                       \
    "  return redis.error_reply('READONLY the feed needs a primary, and this is a replica')\n"     \
    "end\n"                                                                                        \
    "local incarnation = redis.sha1hex(redis.call('INFO', 'server'):match('run_id:%w+') ..\n"      \
    "  replication:match('master_replid:%w+')):sub(1, 16)\n"                                       \
    "local time = redis.call('TIME')\n"                                                            \
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"                                    \
    "local function split(id) local a, b = id:match('(%d+)-(%d+)') return a + 0, b + 0 end\n"      \
    "local ms, number, run, head = 0, -1\n"                                                        \
    "local function append(record)\n"                                                              \
    "  ms, number = math.max(ms, now), number + 1\n"                                               \
    "  local id = string.format('%d-%d', ms, number)\n"                                            \
    "  run = run or incarnation .. ' ' .. id\n"                                                    \
    "  redis.call('XADD', key, 'MAXLEN', ARGV[1], id, '" KW_STREAM_VERSION                         \
    "', record, 'run', run)\n"                                                                     \
    "  return id\n"                                                                                \
    "end\n"                                                                                        \
    "local kind = redis.call('TYPE', key).ok\n"                                                    \
    "if kind == 'stream' then\n"                                                                   \
    "  local list, info = redis.call('XINFO', 'STREAM', key), {}\n"                                \
    "  for i = 1, #list, 2 do info[list[i]] = list[i + 1] end\n"                                   \
    "  head = info['last-entry']\n"                                                                \
    "  ms, number = split(info['last-generated-id'])\n"                                            \
    "  if head and head[1] == info['last-generated-id'] and head[2][3] == 'run' and\n"             \
    "    head[2][4]:sub(1, 16) == incarnation then run = head[2][4] end\n"                         \
    "elseif kind ~= 'none' then\n"                                                                 \
    "  return redis.error_reply('WRONGTYPE the key of the feed holds a ' .. kind)\n"               \
    "elseif ARGV[2] == '1' or redis.call('INFO', 'stats'):find('\\nevicted_keys:[1-9]') then\n"    \
    "  number = 0\n"                                                                               \
    "end\n"                                                                                        \
    "if not run then head = {append(ARGV[3]), {'', ARGV[3]}} end\n"

/* The further arguments are records. */
static const char append_script[] = OPEN_STREAM "for i = 4, #ARGV do append(ARGV[i]) end\n"
                                                "return 1";

/* ARGV[4]: milliseconds of history. Returns the head's cursor, the start's, and how many
 * milliseconds of history lie after the start. */
static const char bounds_script[] =
    OPEN_STREAM "local start, span = head, ARGV[4] + 0\n"
                "if span > 0 then\n"
                "  local before = string.format('%d', math.max(now - span - 1, 0))\n"
                "  start = redis.call('XREVRANGE', key, before, run:sub(18), 'COUNT', 1)[1]\n"
                "  if not start then\n"
                "    start = redis.call('XRANGE', key, run:sub(18), '+', 'COUNT', 1)[1]\n"
                "    ms, number = split(start[1])\n"
                "    if number > 0 then span = math.max(now - ms - 1, 0) end\n"
                "  end\n"
                "end\n"
                "local function cursor(entry)\n"
                "  return table.concat({'" KW_STREAM_VERSION
                "', entry[1], entry[2][2]:sub(1, 16), incarnation}, ' ')\n"
                "end\n"
                "return {cursor(head), cursor(start), span}";

/* A script's command, and what its words point into. */
typedef struct script_call {
    kw_redis_command command;
    kw_bytes words[COMMON_WORDS + MAX_SCRIPT_RECORDS];
    char limit[KW_DECIMAL_SIZE];
    char marker[KW_STREAM_RECORD_HEADER_SIZE];
    uint64_t nonce; /* the marker's; records count on from it */
} script_call;

static void add_word(script_call *call, kw_bytes word) {
    call->words[call->command.word_count++] = word;
}

static kw_status begin_call(script_call *call, const kw_redis_stream *stream, const char *script,
                            kw_error *error) {
    call->command = (kw_redis_command){
        .key = stream->key, .words = call->words, .repeatable = true, .witnessed = true};
    if (getrandom(&call->nonce, sizeof call->nonce, 0) != sizeof call->nonce) {
        return kw_fail(error, KW_ERR_IO, "the system gave no random bytes for the Redis feed");
    }
    add_word(call, kw_text("EVAL"));
    add_word(call, kw_text(script));
    add_word(call, kw_text("1"));
    add_word(call, stream->key);
    add_word(call, kw_decimal(call->limit, stream->max_length));
    add_word(call, kw_text(stream->seen ? "1" : "0"));
    add_word(call,
             kw_stream_record_format(call->marker, call->nonce, KW_CHANGE_EVERYTHING, NULL, 0));
    return KW_OK;
}

/* On success the stream exists. The caller releases the command either way. */
static kw_status run(kw_redis_stream *stream, kw_redis_client *client, kw_redis_command *command,
                     int reply_type, kw_instant deadline, kw_error *error) {
    (void)kw_redis_run(client, command, 1, deadline, error);
    const kw_status status = kw_redis_expect(command, reply_type, error);
    if (status == KW_OK) {
        stream->seen = true;
    }
    return kw_reply_is_error(command->reply, "WRONGTYPE")
               ? kw_fail(error, KW_ERR_CORRUPT, "%s", error != NULL ? error->message : "")
               : status;
}

static bool parse_bounds(const redisReply *reply, kw_duration history, kw_stream_bounds *bounds) {
    if (!kw_reply_is_array(reply, 3) || reply->element[2]->integer < 0) {
        return false;
    }
    const long long whole = reply->element[2]->integer;
    bounds->history = whole > history / KW_MILLISECONDS(1) ? history : KW_MILLISECONDS(whole);
    return kw_stream_cursor_parse(kw_reply_bytes(reply->element[0]), &bounds->head) &&
           kw_stream_cursor_parse(kw_reply_bytes(reply->element[1]), &bounds->start);
}

kw_status kw_redis_stream_find_bounds(kw_redis_stream *stream, kw_duration history,
                                      kw_instant deadline, kw_stream_bounds *bounds,
                                      kw_error *error) {
    script_call call;
    kw_status status = begin_call(&call, stream, bounds_script, error);
    if (status != KW_OK) {
        return status;
    }
    char digits[KW_DECIMAL_SIZE];
    const kw_duration rounded_up = history > 0 ? (history - 1) / KW_MILLISECONDS(1) + 1 : 0;
    add_word(&call, kw_decimal(digits, (uint64_t)rounded_up));
    status = run(stream, stream->reader, &call.command, REDIS_REPLY_ARRAY, deadline, error);
    if (status == KW_OK && !parse_bounds(call.command.reply, history, bounds)) {
        status = kw_fail(error, KW_ERR_CORRUPT, "the Redis stream's newest entry is damaged");
    }
    kw_redis_release(&call.command, 1);
    return status;
}

kw_status kw_redis_stream_read(kw_redis_stream *stream, const kw_stream_place *first,
                               const kw_stream_place *last, size_t count, kw_instant deadline,
                               redisReply **entries, kw_error *error) {
    char from[KW_STREAM_ID_SIZE];
    char to[KW_STREAM_ID_SIZE];
    char digits[KW_DECIMAL_SIZE];
    const kw_bytes words[] = {kw_text("XRANGE"),
                              stream->key,
                              kw_stream_id_format(from, first),
                              kw_stream_id_format(to, last),
                              kw_text("COUNT"),
                              kw_decimal(digits, count)};
    kw_redis_command command = {
        .key = stream->key, .words = words, .word_count = 6, .repeatable = true};
    const kw_status status =
        run(stream, stream->reader, &command, REDIS_REPLY_ARRAY, deadline, error);
    if (status != KW_OK) {
        kw_redis_release(&command, 1);
    }
    *entries = command.reply;
    return status;
}

/* How many of the keys go into the next record: at least one, if there are any. */
static size_t record_share(const kw_bytes *keys, size_t count) {
    size_t share = 0;
    for (size_t bytes = 0; share < count && share < MAX_RECORD_KEYS; share++) {
        bytes += keys[share].length;
        if (share > 0 && bytes > MAX_RECORD_KEY_BYTES) {
            break;
        }
    }
    return share;
}

/* Appends as many of the keys as one script takes, and says how many that was. */
static kw_status append_some(kw_redis_stream *stream, const kw_bytes *keys, size_t *count,
                             kw_change change, kw_instant deadline, kw_error *error) {
    script_call call;
    kw_status status = begin_call(&call, stream, append_script, error);
    if (status != KW_OK) {
        return status;
    }
    size_t shares[MAX_SCRIPT_RECORDS];
    size_t records = 0;
    size_t taken = 0;
    size_t room = 0;
    do {
        shares[records] = record_share(keys + taken, *count - taken);
        room += kw_stream_record_room(keys + taken, shares[records]);
        taken += shares[records++];
    } while (taken < *count && records < MAX_SCRIPT_RECORDS);
    *count = taken;

    char *const text = malloc(room);
    if (text == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the Redis feed's records");
    }
    for (size_t i = 0, used = 0; i < records; keys += shares[i++]) {
        const kw_bytes record =
            kw_stream_record_format(text + used, ++call.nonce, change, keys, shares[i]);
        add_word(&call, record);
        used += record.length;
    }
    status = run(stream, stream->writer, &call.command, REDIS_REPLY_INTEGER, deadline, error);
    kw_redis_release(&call.command, 1);
    free(text);
    return status;
}

kw_status kw_redis_stream_append(kw_redis_stream *stream, const kw_bytes *keys, size_t count,
                                 kw_change change, kw_instant deadline, kw_error *error) {
    if (change == KW_CHANGE_EVERYTHING) {
        size_t none = 0;
        return append_some(stream, &(kw_bytes){NULL, 0}, &none, change, deadline, error);
    }
    /* A kind from a later release is only a hint, like the others. */
    change = change == KW_CHANGE_DELETE ? KW_CHANGE_DELETE : KW_CHANGE_WRITE;
    kw_status status = KW_OK;
    for (size_t done = 0, part = 0; status == KW_OK && done < count; done += part) {
        part = count - done;
        status = append_some(stream, keys + done, &part, change, deadline, error);
    }
    return status;
}
