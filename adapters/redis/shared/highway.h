/* HighwayHash-128 under Redisson's key. The packaged library has this width for C++ only. */
#ifndef KW_REDIS_HIGHWAY_H
#define KW_REDIS_HIGHWAY_H

#include <keyweir/base.h>

void kw_redisson_hash(kw_bytes message, uint64_t hash[static 2]);

#endif
