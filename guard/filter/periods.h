/* The periods of a windowed filter: their limits, numbers and names. */
#ifndef KW_FILTER_PERIODS_H
#define KW_FILTER_PERIODS_H

#include <keyweir/window.h>

#define KW_MAX_PERIODS 1000U
#define KW_MAX_PERIOD_SECONDS (UINT64_C(36500) * 86400)
#define KW_MAX_PREFIX_LENGTH 200U

/* Checks the options `name` and `period`, and gives the period in seconds. */
kw_status kw_period_check(const char *prefix, kw_duration period, uint64_t *seconds,
                          kw_error *error);

const char *kw_period_prefix(const char *prefix_or_null);

/* Periods are numbered from 1970. Earlier times fall in period 0. */
uint64_t kw_period_at(uint64_t seconds, int64_t time);

void kw_period_name(char name[KW_WINDOW_NAME_SIZE], const char *prefix, uint64_t seconds,
                    uint64_t number);

#endif
