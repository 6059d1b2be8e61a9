/* From the name of a window's period back to its number. Does no I/O. */
#ifndef KW_REDIS_PERIOD_H
#define KW_REDIS_PERIOD_H

#include <keyweir/window.h>

#define KW_SHARED_NO_PERIOD UINT64_MAX

/* The period that kw_window_name gives exactly this name, or KW_SHARED_NO_PERIOD. */
uint64_t kw_shared_period_named(const char *name, const char *prefix, kw_duration period);

#endif
