/* The scalable filter: a stack of blocked filters, of which the newest takes the adds. Each layer
 * has twice the capacity of the one before and nine tenths of its rate, so however many there are,
 * their rates add up to less than the target. */
#include "filter/blocked.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define TIGHTENING 0.9
/* Even from a capacity of 1, the limit on a table's size comes first. */
#define MAX_LAYERS 40U
/* No layer is planned with fewer, at any rate. */
#define MIN_BITS_PER_KEY 4U

/* Lookups take no lock: a layer is stored before `used` is raised past it, and is freed only on
 * close. After a clear, the layers past `used` are empty and wait to be used again. */
typedef struct stack {
    kw_filter *layers[MAX_LAYERS];
    atomic_uint used;
    pthread_mutex_t lock; /* held for every change */
    uint64_t room;        /* keys that the newest layer can still take */
} stack;

static kw_shape layer_shape(const kw_shape *whole, uint32_t layer) {
    kw_shape shape = {
        .kind = KW_FILTER_BLOCKED,
        .capacity = whole->capacity << layer,
        .error_rate = whole->error_rate * (1 - TIGHTENING) * pow(TIGHTENING, layer),
    };
    kw_blocked_kind.plan(&shape);
    return shape;
}

/* A period of a windowed filter may have a rate below the least that a caller can ask for. */
static bool is_sound(const kw_shape *shape) {
    if (shape->cells != 0 || shape->probes != 0 || shape->error_rate < KW_MIN_ERROR_RATE / 1e4) {
        return false;
    }
    const kw_shape first = layer_shape(shape, 0);
    return kw_shape_is_sound(&first);
}

static void outline(const kw_shape *shape, kw_filter_info *info) {
    const kw_shape first = layer_shape(shape, 0);
    const kw_filter_info layer = kw_shape_outline(&first);
    info->bits = layer.bits;
    info->hashes = layer.hashes;
}

static kw_status open_scalable(kw_filter *filter, kw_error *error) {
    stack *const own = calloc(1, sizeof *own);
    if (own == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a scalable filter");
    }
    (void)pthread_mutex_init(&own->lock, NULL);
    filter->state = own;
    return KW_OK;
}

static void close_scalable(kw_filter *filter) {
    stack *const own = filter->state;
    for (uint32_t i = 0; i < MAX_LAYERS; i++) {
        kw_filter_close(own->layers[i]);
    }
    (void)pthread_mutex_destroy(&own->lock);
    free(own);
}

static kw_status grow(kw_filter *filter, kw_error *error) {
    stack *const own = filter->state;
    const uint32_t next = atomic_load(&own->used);
    const kw_shape shape = layer_shape(&filter->shape, next);
    if (next == MAX_LAYERS || !kw_shape_is_sound(&shape)) {
        return kw_fail(error, KW_ERR_FULL, "the scalable filter's next layer would exceed 128 GiB");
    }
    if (own->layers[next] == NULL) {
        const kw_status status =
            kw_filter_make(&own->layers[next], &shape, filter->hasher.seed, error);
        if (status != KW_OK) {
            return status;
        }
    }
    own->room = shape.capacity;
    atomic_store(&own->used, next + 1);
    return KW_OK;
}

static kw_status start(kw_filter *filter, const kw_filter_options *options, kw_error *error) {
    (void)options;
    return grow(filter, error);
}

static void prefetch(const kw_filter *filter, kw_hash hash) {
    stack *const own = filter->state;
    for (uint32_t i = atomic_load(&own->used); i-- > 0;) {
        __builtin_prefetch(kw_block_of(own->layers[i], 0, hash.low));
    }
}

/* The newest layer goes first, as it holds the most keys. */
static bool test(const kw_filter *filter, kw_hash hash) {
    stack *const own = filter->state;
    for (uint32_t i = atomic_load(&own->used); i-- > 0;) {
        if (own->layers[i]->kernel->test(own->layers[i], hash)) {
            return true;
        }
    }
    return false;
}

/* A key that any layer passes is not added again, so repeats use up no room. */
static kw_status add(kw_filter *filter, kw_hash hash, bool *was_new, kw_error *error) {
    stack *const own = filter->state;
    (void)pthread_mutex_lock(&own->lock);
    *was_new = !test(filter, hash);
    const kw_status status = *was_new && own->room == 0 ? grow(filter, error) : KW_OK;
    if (*was_new && status == KW_OK) {
        kw_filter *const newest = own->layers[atomic_load(&own->used) - 1];
        (void)newest->kernel->add(newest, hash);
        own->room--;
    }
    (void)pthread_mutex_unlock(&own->lock);
    return status;
}

static void measure(const kw_filter *filter, kw_filter_info *info) {
    stack *const own = filter->state;
    kw_filter *layers[MAX_LAYERS];
    (void)pthread_mutex_lock(&own->lock);
    memcpy(layers, own->layers, sizeof layers);
    (void)pthread_mutex_unlock(&own->lock);
    kw_filter_measure_parts(info);
    for (uint32_t i = 0; i < MAX_LAYERS && layers[i] != NULL; i++) {
        kw_filter_measure_part(layers[i], info);
    }
}

static void clear(kw_filter *filter) {
    stack *const own = filter->state;
    (void)pthread_mutex_lock(&own->lock);
    for (uint32_t i = atomic_exchange(&own->used, 1); i-- > 0;) {
        kw_filter_clear(own->layers[i]);
    }
    own->room = filter->shape.capacity;
    (void)pthread_mutex_unlock(&own->lock);
}

static void write_layers(const kw_filter *filter, kw_archive *archive) {
    stack *const own = filter->state;
    (void)pthread_mutex_lock(&own->lock);
    const uint32_t used = atomic_load(&own->used);
    kw_archive_put(archive, used);
    kw_archive_put(archive, own->room);
    for (uint32_t i = 0; i < used; i++) {
        kw_filter_write(own->layers[i], archive);
    }
    (void)pthread_mutex_unlock(&own->lock);
}

static kw_status read_layers(kw_filter *filter, kw_archive *archive, kw_error *error) {
    stack *const own = filter->state;
    const uint64_t used = kw_archive_get(archive);
    own->room = kw_archive_get(archive);
    if (used == 0 || used > MAX_LAYERS) {
        return kw_archive_refuse("number of layers", error);
    }
    for (uint32_t i = 0; i < used; i++) {
        const kw_status status =
            kw_filter_read_part(&own->layers[i], filter, KW_FILTER_BLOCKED, archive, error);
        if (status != KW_OK) {
            return status;
        }
        /* The capacity decides the next layer's size, so a small file must not claim a vast one. */
        const kw_shape *const shape = &own->layers[i]->shape;
        if (shape->capacity != filter->shape.capacity << i ||
            shape->capacity > kw_shape_bits(shape) / MIN_BITS_PER_KEY) {
            return kw_archive_refuse("layer", error);
        }
    }
    atomic_store(&own->used, (uint32_t)used);
    const bool fits = own->room <= filter->shape.capacity << (used - 1);
    return fits ? KW_OK : kw_archive_refuse("count of keys", error);
}

const kw_kind kw_scalable_kind = {
    .name = "scalable",
    .is_sound = is_sound,
    .outline = outline,
    .open = open_scalable,
    .start = start,
    .close = close_scalable,
    .prefetch = prefetch,
    .test = test,
    .add = add,
    .measure = measure,
    .clear = clear,
    .write = write_layers,
    .read = read_layers,
};
