#include "base/random.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

kw_status kw_random_seed(uint64_t *seed, kw_error *error) {
    if (getentropy(seed, sizeof *seed) != 0) {
        return kw_fail(error, KW_ERR_IO, "no random seed: getentropy: %s", strerror(errno));
    }
    return KW_OK;
}

kw_duration kw_jitter(kw_duration span, uint32_t percent, uint64_t counter) {
    if (span == KW_FOREVER) {
        return span;
    }
    const kw_duration reach = span / 100 * percent;
    const uint64_t offset = kw_scramble(counter) % (2 * (uint64_t)reach + 1);
    return kw_after(span - reach, (kw_duration)offset);
}
