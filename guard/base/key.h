#ifndef KW_BASE_KEY_H
#define KW_BASE_KEY_H

#include "base/keyset.h"
#include "base/setup.h"

#include <xxhash.h>

static inline kw_key kw_key_of(const kw_setup *setup, kw_bytes canonical) {
    return (kw_key){canonical, XXH3_64bits_withSeed(canonical.data, canonical.length, setup->seed)};
}

#endif
