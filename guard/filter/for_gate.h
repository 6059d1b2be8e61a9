/* What the guard needs of a blocked filter and a sketch beyond the public calls. */
#ifndef KW_FILTER_FOR_GATE_H
#define KW_FILTER_FOR_GATE_H

#include <keyweir/filter.h>

/* The memory of the filter, in constant time. */
uint64_t kw_filter_bytes(const kw_filter *filter);

/* The false-positive rate that it would have with `keys` keys, without reading its bits. */
double kw_filter_rate_at(const kw_filter *filter, uint64_t keys);

/* Counts the key unless another thread holds the sketch. It neither waits nor allocates. */
struct kw_topk;
void kw_topk_offer(struct kw_topk *topk, const void *key, size_t length);

#endif
