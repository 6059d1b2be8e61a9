/* An entry that is accepted yields all of its keys, and any key survives being written. */
#include "redis/stream_format.h"
#include "redis_replies.h"

#include <assert.h>

static void check_round_trip(kw_bytes key) {
    char *text = malloc(kw_stream_record_room(&key, 1));
    kw_bytes rest = kw_stream_record_format(text, key.length, KW_CHANGE_WRITE, &key, 1);
    kw_bytes found;
    assert(kw_take_bytes(&rest, KW_STREAM_RECORD_HEADER_SIZE, &found));
    assert(kw_stream_take_key(&rest, &found) && rest.length == 0);
    assert(found.length == key.length && memcmp(found.data, key.data, key.length) == 0);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kw_bytes input = {data, size};
    check_round_trip(input);
    redisReply *reply = take_reply(&input, 0);
    kw_stream_entry entry;
    if (kw_stream_entry_parse(reply, &entry)) {
        assert(entry.change <= KW_CHANGE_EVERYTHING);
        for (kw_bytes key; kw_stream_take_key(&entry.keys, &key);) {
            check_round_trip(key);
        }
        assert(entry.keys.length == 0);
    }
    freeReplyObject(reply);
    return 0;
}
