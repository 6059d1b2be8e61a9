/* How several attempts share a deadline. */
#ifndef KW_REDIS_DEADLINE_H
#define KW_REDIS_DEADLINE_H

#include <keyweir/base.h>

/* For an attempt that has alternatives: if it hangs, they still have time. */
static inline kw_instant kw_redis_part_of(kw_instant deadline) {
    const kw_instant now = kw_now();
    const kw_duration half = deadline > now ? (deadline - now) / 2 : 0;
    return now + (half < KW_SECONDS(2) ? half : KW_SECONDS(2));
}

#endif
