#include "filter/periods.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define DAY_SECONDS 86400U

const char *kw_period_prefix(const char *prefix_or_null) {
    return prefix_or_null != NULL ? prefix_or_null : "window";
}

kw_status kw_period_check(const char *prefix, kw_duration period, uint64_t *seconds,
                          kw_error *error) {
    *seconds = period > 0 ? (uint64_t)(period / KW_SECONDS(1)) : DAY_SECONDS;
    if (period < 0 || period % KW_SECONDS(1) != 0 || *seconds > KW_MAX_PERIOD_SECONDS) {
        return kw_fail(error, KW_ERR_INVALID,
                       "period must be whole seconds, such as KW_SECONDS(60), up to 36,500 days");
    }
    if (strnlen(kw_period_prefix(prefix), KW_MAX_PREFIX_LENGTH + 1) > KW_MAX_PREFIX_LENGTH) {
        return kw_fail(error, KW_ERR_INVALID, "name must be at most %u bytes",
                       KW_MAX_PREFIX_LENGTH);
    }
    return KW_OK;
}

uint64_t kw_period_at(uint64_t seconds, int64_t time) {
    return time > 0 ? (uint64_t)(time / KW_SECONDS(1)) / seconds : 0;
}

void kw_period_name(char name[KW_WINDOW_NAME_SIZE], const char *prefix, uint64_t seconds,
                    uint64_t number) {
    const time_t start = (time_t)(number * seconds);
    struct tm utc = {0};
    (void)gmtime_r(&start, &utc);
    const size_t length = (size_t)snprintf(name, KW_WINDOW_NAME_SIZE, "%s:", prefix);
    (void)strftime(name + length, KW_WINDOW_NAME_SIZE - length,
                   seconds % DAY_SECONDS == 0 ? "%Y-%m-%d" : "%Y-%m-%dT%H:%M:%SZ", &utc);
}

kw_status kw_window_name(char name[KW_WINDOW_NAME_SIZE], const char *prefix, kw_duration period,
                         int64_t time, kw_error *error) {
    name[0] = '\0';
    uint64_t seconds = 0;
    const kw_status status = kw_period_check(prefix, period, &seconds, error);
    if (status == KW_OK) {
        kw_period_name(name, kw_period_prefix(prefix), seconds, kw_period_at(seconds, time));
    }
    return status;
}
