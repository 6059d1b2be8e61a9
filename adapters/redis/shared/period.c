#include "period.h"

#include "../text.h"

#include <time.h>

uint64_t kw_shared_period_named(const char *name, const char *prefix, kw_duration period) {
    kw_bytes rest = kw_text(name);
    if (!kw_take_prefix(&rest, prefix) || !kw_take_prefix(&rest, ":")) {
        return KW_SHARED_NO_PERIOD;
    }
    struct tm utc = {0};
    const char *const after_date = strptime(rest.data, "%Y-%m-%d", &utc);
    if (after_date == NULL) {
        return KW_SHARED_NO_PERIOD;
    }
    (void)strptime(after_date, "T%H:%M:%SZ", &utc);
    const int64_t start = timegm(&utc);
    /* strptime is lenient, so only the way back shows that this is the name. */
    char proper[KW_WINDOW_NAME_SIZE];
    if (start < 0 || start > INT64_MAX / KW_SECONDS(1) ||
        kw_window_name(proper, prefix, period, KW_SECONDS(start), NULL) != KW_OK ||
        strcmp(proper, name) != 0) {
        return KW_SHARED_NO_PERIOD;
    }
    return (uint64_t)(KW_SECONDS(start) / period);
}
