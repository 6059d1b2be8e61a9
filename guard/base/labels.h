#ifndef KW_BASE_LABELS_H
#define KW_BASE_LABELS_H

#include <keyweir/keyweir.h>

/* Checks the caller's labels, and writes them for Prometheus's text format, each after a comma.
 * `text` is left NULL if there are none; otherwise the caller frees it, even after a failure. */
kw_status kw_labels_render(const kw_label *labels, size_t count, char **text, kw_error *error);

#endif
