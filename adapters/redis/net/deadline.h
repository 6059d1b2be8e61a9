/* Deadlines, as system calls take them and as several attempts share them. */
#ifndef KW_REDIS_DEADLINE_H
#define KW_REDIS_DEADLINE_H

#include <keyweir/base.h>

#include <time.h>

static inline struct timespec kw_redis_timespec(int64_t nanoseconds) {
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / KW_SECONDS(1)),
                             .tv_nsec = (long)(nanoseconds % KW_SECONDS(1))};
}

/* For an attempt that has alternatives: if it hangs, they still have time. */
static inline kw_instant kw_redis_part_of(kw_instant deadline) {
    const kw_instant now = kw_now();
    const kw_duration half = deadline > now ? (deadline - now) / 2 : 0;
    return now + (half < KW_SECONDS(2) ? half : KW_SECONDS(2));
}

#endif
