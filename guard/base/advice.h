/* Warnings, at open, of set-ups that are allowed but are probably mistakes. */
#ifndef KW_BASE_ADVICE_H
#define KW_BASE_ADVICE_H

#include "base/setup.h"

#include <sys/queue.h>

/* A guard's entry in the list of those that are open in this process. */
typedef struct kw_registration {
    const kw_setup *setup; /* NULL until it is in the list */
    uint64_t source;       /* a hash that tells sources apart */
    LIST_ENTRY(kw_registration) others;
} kw_registration;

/* Logs the warnings and enters the guard in the list. The strings that the source and the feed
 * point to must still be valid. */
void kw_advise(kw_registration *registration, kw_setup *setup);

/* Takes a zeroed registration too. */
void kw_unregister(kw_registration *registration);

#endif
