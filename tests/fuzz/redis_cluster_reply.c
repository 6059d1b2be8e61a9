/* Whatever a node says, the slots and addresses that are taken from it are in range. */
#include "redis/slots.h"
#include "redis_replies.h"

#include <assert.h>

static void check_address(const kw_address *address) {
    assert(address->port != 0 && strpbrk(address->host, "/ \r\n") == NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kw_bytes input = {data, size};
    assert(kw_redis_slot_of(input) < KW_REDIS_SLOTS);
    redisReply *reply = take_reply(&input, 0);

    kw_redis_redirect redirect;
    if (kw_redis_redirect_parse(reply, &redirect)) {
        assert(redirect.slot < KW_REDIS_SLOTS);
        check_address(&redirect.address);
    }
    kw_redis_slot_range range;
    if (kw_redis_slot_range_parse(reply, &range)) {
        assert(range.first <= range.last && range.last < KW_REDIS_SLOTS && range.server_count > 0);
        for (size_t i = 0; i < range.server_count; i++) {
            kw_address address;
            if (kw_redis_server_parse(range.servers[i], &address)) {
                check_address(&address);
            }
        }
    }
    freeReplyObject(reply);
    return 0;
}
