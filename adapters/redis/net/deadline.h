/* How several attempts share a deadline. */
#ifndef KW_REDIS_DEADLINE_H
#define KW_REDIS_DEADLINE_H

#include <keyweir/base.h>

#define KW_REDIS_SHORTEST_PART KW_MILLISECONDS(250)
#define KW_REDIS_LONGEST_PART KW_SECONDS(2)

/* For an attempt that has alternatives: if it hangs, they still have time. A short time is not
 * split, since then no distant server could answer; the next call begins with another server. */
static inline kw_instant kw_redis_part_of(kw_instant deadline) {
    const kw_instant now = kw_now();
    const kw_duration half = deadline > now ? (deadline - now) / 2 : 0;
    if (half < KW_REDIS_SHORTEST_PART) {
        return deadline < now + KW_REDIS_SHORTEST_PART ? deadline : now + KW_REDIS_SHORTEST_PART;
    }
    return now + (half < KW_REDIS_LONGEST_PART ? half : KW_REDIS_LONGEST_PART);
}

#endif
