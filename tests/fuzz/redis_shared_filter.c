/* Whatever a server says of a shared filter, and whatever keys and names a caller has, what is
 * taken from them is in range. The input is a reply's five fields, and then a key. */
#include "redis/shared/answer.h"
#include "redis/shared/period.h"
#include "redis/shared/redisson.h"
#include "redis_replies.h"

#include <assert.h>
#include <endian.h>

enum { FIELDS = 5 };

static void check_key(kw_bytes key, uint32_t bits, uint32_t hashes) {
    uint8_t *const room = malloc(kw_redisson_room(key.length));
    bool encodes[KW_REDIS_CODEC_KRYO5_LONG + 1];
    for (int codec = 0; codec <= KW_REDIS_CODEC_KRYO5_LONG; codec++) {
        kw_bytes encoded;
        encodes[codec] = kw_redisson_encode((kw_redis_codec)codec, key, room, &encoded);
        if (!encodes[codec]) {
            continue;
        }
        assert(encoded.length >= key.length || codec == KW_REDIS_CODEC_KRYO5_LONG);
        uint32_t indexes[KW_SHARED_MAX_HASHES];
        kw_redisson_indexes(encoded, bits, hashes, (uint8_t *)indexes);
        for (size_t i = 0; i < hashes; i++) {
            assert(be32toh(indexes[i]) < bits);
        }
    }
    assert(encodes[KW_REDIS_CODEC_STRING]);
    assert(encodes[KW_REDIS_CODEC_KRYO5] == encodes[KW_REDIS_CODEC_MARSHALLING]);
    free(room);
}

static void check_name(kw_bytes text, kw_duration period) {
    char *const name = calloc(1, text.length + 1);
    kw_put(name, text);
    const uint64_t number = kw_shared_period_named(name, "f", period);
    if (number != KW_SHARED_NO_PERIOD) {
        char proper[KW_WINDOW_NAME_SIZE];
        kw_window_name(proper, "f", period, (int64_t)number * period, NULL);
        assert(strcmp(proper, name) == 0);
    }
    free(name);
}

static void check_payload(kw_bytes payload) {
    bool flags[UINT8_MAX + 1];
    assert(!kw_shared_flags_parse(payload, flags, payload.length + 1));
    if (kw_shared_flags_parse(payload, flags, payload.length)) {
        for (size_t i = 0; i < payload.length; i++) {
            assert(flags[i] || ((const char *)payload.data)[i] == '0');
        }
    }
    kw_filter_info info;
    kw_duration time_to_live;
    if (kw_shared_figures_parse(payload, &info, &time_to_live)) {
        assert(time_to_live >= 0 && info.keys <= INT64_MAX);
    }
}

static void check_reply(const redisReply *reply, kw_bytes key) {
    kw_shared_answer answer;
    kw_error error;
    const kw_status status = kw_shared_answer_parse(reply, &answer, &error);
    if (status != KW_OK) {
        assert(status < 0 && strpbrk(error.message, "\r\n") == NULL);
        return;
    }
    assert(!answer.wrong_period && strlen(answer.pin.token) < sizeof answer.pin.token);
    check_payload(answer.payload);
    uint32_t bits;
    uint32_t hashes;
    if (kw_shared_shape_parse(answer.pin.shape, &bits, &hashes) &&
        key.length <= KW_REDIS_FILTER_MAX_KEY) {
        check_key(key, bits, hashes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kw_bytes input = {data, size};
    redisReply *fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++) {
        fields[i] = take_reply(&input, 0);
    }
    check_reply(&(redisReply){.type = REDIS_REPLY_ARRAY, .elements = FIELDS, .element = fields},
                input);
    check_reply(fields[0], input);
    check_name(input, KW_MINUTES(24 * 60));
    check_name(input, KW_MINUTES(60));
    for (size_t i = 0; i < FIELDS; i++) {
        freeReplyObject(fields[i]);
    }
    return 0;
}
