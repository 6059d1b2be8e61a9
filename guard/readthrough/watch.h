/* Notices whether the change step takes one key, from the moment that it is watched. */
#ifndef KW_READTHROUGH_WATCH_H
#define KW_READTHROUGH_WATCH_H

#include "base/keyset.h"

typedef struct kw_watch {
    _Atomic uint64_t hash;
    atomic_bool disturbed;
} kw_watch;

/* Under the key's stripe lock, so that each change is either complete or will be noticed. */
static inline void kw_watch_begin(kw_watch *watch, kw_key key) {
    watch->hash = key.hash;
    watch->disturbed = false;
}

static inline void kw_watch_note_reset(kw_watch *watch) {
    watch->disturbed = true;
}

static inline void kw_watch_note_change(kw_watch *watch, kw_key key) {
    if (watch->hash == key.hash) {
        watch->disturbed = true;
    }
}

static inline bool kw_watch_is_disturbed(const kw_watch *watch) {
    return watch->disturbed;
}

#endif
