/* Which bits Redisson sets for a key. Does no I/O. */
#ifndef KW_REDIS_REDISSON_H
#define KW_REDIS_REDISSON_H

#include <keyweir/redis_filter.h>

#define KW_REDISSON_INDEX_BYTES 4

/* The most that encoding a key of this length takes. */
static inline size_t kw_redisson_room(size_t length) {
    return 2 * length + 10;
}

/* What the codec makes of a key of at most KW_REDIS_FILTER_MAX_KEY bytes. The result lies in `room`
 * or is the key itself. False if the codec needs UTF-8, or a number, and the key is not that. */
bool kw_redisson_encode(kw_redis_codec codec, kw_bytes key, uint8_t *room, kw_bytes *encoded);

/* Writes `hashes` big-endian indexes, each below `bits`. */
void kw_redisson_indexes(kw_bytes encoded, uint32_t bits, uint32_t hashes, uint8_t *indexes);

#endif
