#ifndef KW_BASE_ERRORS_H
#define KW_BASE_ERRORS_H

#include <keyweir/base.h>

/* Readies an error for a callback, which may fail without filling it. */
static inline void kw_error_reset(kw_error *error) {
    error->status = KW_OK;
    error->message[0] = '\0';
}

/* A callback returned `status` instead of succeeding: makes that a failure that says `what` failed
 * and why. A status that is an answer becomes KW_ERR_IO, so that it can never pass for one. */
kw_status kw_callback_failed(kw_error *error, kw_status status, const char *what);

/* Hands a kept error to a caller, and returns its status. */
static inline kw_status kw_pass_on(kw_error *error, const kw_error *kept) {
    return kw_fail(error, kept->status, "%s", kept->message);
}

#endif
