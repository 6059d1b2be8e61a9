/* From options to dimensions, and the limits on both. */
#include "filter/blocked.h"

#include <inttypes.h>
#include <math.h>

const kw_kind *kw_kind_of(uint64_t number) {
    static const kw_kind *const kinds[] = {
        [KW_FILTER_BLOCKED] = &kw_blocked_kind,
    };
    return number < sizeof kinds / sizeof kinds[0] ? kinds[number] : NULL;
}

uint64_t kw_cells_for(double cells) {
    return cells <= (double)KW_MAX_TABLE_BITS ? (uint64_t)ceil(cells) : UINT64_MAX;
}

uint64_t kw_keys_for_fill(uint64_t set, uint64_t cells, double chance) {
    /* A full table has no upper bound; count it as half a cell short of full. */
    const double fill = fmin((double)set, (double)cells - 0.5) / (double)cells;
    return (uint64_t)llround(log1p(-fill) / log1p(-chance));
}

uint64_t kw_shape_bits(const kw_shape *shape) {
    const kw_kind *const kind = kw_kind_of(shape->kind);
    return kind->bits_per_cell != NULL ? shape->cells * kind->bits_per_cell(shape) : 0;
}

bool kw_shape_is_sound(const kw_shape *shape) {
    return shape->probes >= 1 && shape->probes <= KW_MAX_PROBES && shape->cells >= 1 &&
           shape->cells <= KW_MAX_TABLE_BITS && kw_shape_bits(shape) <= KW_MAX_TABLE_BITS &&
           shape->error_rate > 0 && shape->error_rate < 1;
}

kw_filter_info kw_shape_outline(const kw_shape *shape) {
    kw_filter_info info = KW_FILTER_INFO_INIT;
    info.kind = shape->kind;
    info.capacity = shape->capacity;
    info.error_rate = shape->error_rate;
    info.bits = kw_shape_bits(shape);
    kw_kind_of(shape->kind)->outline(shape, &info);
    info.bytes = kw_words_for(info.bits) * sizeof(uint64_t);
    return info;
}

kw_status kw_shape_plan(kw_shape *shape, const kw_filter_options *options, kw_error *error) {
    *shape = (kw_shape){
        .kind = options->kind, .capacity = options->capacity, .error_rate = options->error_rate};
    if (kw_kind_of(options->kind) == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "%d is not a kind of filter", (int)options->kind);
    }
    if (!(shape->error_rate >= KW_MIN_ERROR_RATE && shape->error_rate < 1)) {
        return kw_fail(error, KW_ERR_INVALID, "error_rate must be at least %g and below 1, not %g",
                       KW_MIN_ERROR_RATE, shape->error_rate);
    }
    if (shape->capacity == 0) {
        return kw_fail(error, KW_ERR_INVALID, "capacity must be at least 1");
    }
    kw_kind_of(shape->kind)->plan(shape);
    if (!kw_shape_is_sound(shape)) {
        return kw_fail(error, KW_ERR_INVALID,
                       "a capacity of %" PRIu64 " at a rate of %g is past the limit of 128 GiB",
                       shape->capacity, shape->error_rate);
    }
    return KW_OK;
}
