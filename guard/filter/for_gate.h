/* What the gate needs of a blocked filter beyond the public calls. */
#ifndef KW_FILTER_FOR_GATE_H
#define KW_FILTER_FOR_GATE_H

#include <keyweir/filter.h>

/* An add in two steps, so that the key's blocks come from memory while the caller does other work.
 * The first reads no bits. The second uses no atomics: no other thread may touch the bits then. */
uint64_t kw_filter_prepare_add(const kw_filter *filter, kw_bytes key);
void kw_filter_add_exclusive(kw_filter *filter, const uint64_t *prepared, size_t count);

/* The memory of the filter, in constant time. */
uint64_t kw_filter_bytes(const kw_filter *filter);

/* The false-positive rate that it would have with `keys` keys, without reading its bits. */
double kw_filter_rate_at(const kw_filter *filter, uint64_t keys);

/* Saves atomically with mode 0600, with `note` under the same checksum. Other threads may add
 * meanwhile; every add that finished before the call is in the file. */
kw_status kw_filter_save_noted(const kw_filter *filter, kw_bytes note, const char *path,
                               kw_error *error);

/* Loads a blocked filter and its note, which the caller frees. KW_ABSENT if there is no file. */
kw_status kw_filter_load_noted(kw_filter **filter, void **note, size_t *note_length,
                               const char *path, kw_error *error);

/* Counts the key unless another thread holds the sketch. It neither waits nor allocates. */
struct kw_topk;
void kw_topk_offer(struct kw_topk *topk, const void *key, size_t length);

#endif
