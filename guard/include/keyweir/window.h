/* What a filter of kind KW_FILTER_WINDOWED can do beyond the verbs of keyweir/filter.h.
 *
 * It is a row of named scalable filters, one for each period. An add goes to the current period,
 * which is created if need be. A lookup asks every period that is alive, and their rates together
 * stay under the target. With 7 periods of a day, a key added on a Monday is held through Sunday.
 *
 * Times here are nanoseconds since 1970 in UTC. Every call is thread-safe, and those that take a
 * filter give KW_ERR_UNSUPPORTED, or false, for one of another kind. */
#ifndef KEYWEIR_WINDOW_H
#define KEYWEIR_WINDOW_H

#include <keyweir/filter.h>

KW_BEGIN_DECLS

#define KW_WINDOW_NAME_SIZE 224

/* Names the period that `time` falls in, by its start: "seen:2031-05-17" if periods are whole days,
 * and otherwise "seen:2031-05-17T08:00:00Z". `prefix` and `period` are the options `name` and
 * `period`, with the same defaults and limits. */
KW_API kw_status kw_window_name(char name[KW_WINDOW_NAME_SIZE], const char *prefix,
                                kw_duration period, int64_t time, kw_error *error);

/* Creates the period that `time` falls in, unless it exists. It must be alive, or be the next one.
 * `created` may be NULL. */
KW_API kw_status kw_window_reserve(kw_filter *filter, int64_t time, bool *created, kw_error *error);

/* Whether the period of this name was created and is still alive. */
KW_API bool kw_window_exists(const kw_filter *filter, const char *name);

/* Lookups ignore a period from the moment that it expires, but it is freed only by the next add or
 * reserve, or by this call. */
KW_API kw_status kw_window_expire(kw_filter *filter, kw_error *error);

/* Neither callback is saved with the filter. */
typedef struct kw_window_hooks {
    size_t size;
    /* Called once for each expired period, oldest first, just before it is freed. It runs with no
     * lock held, on the thread whose call frees the period. `period` may be asked, described or
     * saved until the callback returns. Clear and close do not call it. */
    void (*expired)(void *context, const char *name, const kw_filter *period);
    /* The time, in place of the system's: for tests, or to replay a log. It must not use the
     * filter. If time steps back, later periods stay alive. */
    int64_t (*clock)(void *context);
    void *context;
} kw_window_hooks;

#define KW_WINDOW_HOOKS_INIT KW_INIT(kw_window_hooks)

KW_API kw_status kw_window_set_hooks(kw_filter *filter, const kw_window_hooks *hooks,
                                     kw_error *error);

KW_END_DECLS

#endif
