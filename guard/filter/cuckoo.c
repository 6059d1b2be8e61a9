/* The cuckoo filter. A key's fingerprint sits in one of two buckets of four places, and either
 * bucket follows from the other and the fingerprint, so fingerprints can move aside to make room.
 * Places are packed without padding, and 0 marks an empty one. */
#include "filter/kinds.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define PLACES 4U
#define NO_PLACE UINT64_MAX
#define MAX_MOVES 1000U

/* The share of places in use at capacity. Adds begin to fail at about 96%. */
#define LOAD 0.93
/* With fewer bits, a fingerprint has too few other buckets to move to for that load. */
#define MIN_FINGERPRINT_BITS 8U

/* A fingerprint is in neither bucket while it moves, and a place may span two words. So `version`
 * is odd during a change, and a lookup that overlapped one repeats under the lock. Words are stored
 * with release and loaded with acquire: a lookup that saw any new word sees the new version. */
typedef struct changes {
    pthread_mutex_t lock;
    atomic_uint_fast64_t version;
} changes;

typedef struct entry {
    uint64_t fingerprint;
    uint64_t bucket;
} entry;

static uint64_t largest_fingerprint(const kw_filter *filter) {
    return UINT64_MAX >> (64 - filter->shape.probes);
}

static void plan(kw_shape *shape) {
    const double keys = (double)shape->capacity;
    /* The second term is for small tables, where luck decides how full they can get. */
    shape->cells = kw_cells_for(keys / (PLACES * LOAD) + sqrt(keys) / 2 + 2);
    const double fingerprints = 2 * PLACES * LOAD / (shape->error_rate * KW_RATE_MARGIN);
    shape->probes = (uint32_t)fmax(MIN_FINGERPRINT_BITS, ceil(log2(fingerprints + 1)));
}

static uint64_t bits_per_bucket(const kw_shape *shape) {
    return (uint64_t)PLACES * shape->probes;
}

static void outline(const kw_shape *shape, kw_filter_info *info) {
    (void)shape;
    info->hashes = 2;
}

static kw_status open_cuckoo(kw_filter *filter, kw_error *error) {
    changes *const shared = calloc(1, sizeof *shared);
    if (shared == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a cuckoo filter");
    }
    (void)pthread_mutex_init(&shared->lock, NULL);
    filter->state = shared;
    return KW_OK;
}

static void close_cuckoo(kw_filter *filter) {
    changes *const shared = filter->state;
    (void)pthread_mutex_destroy(&shared->lock);
    free(shared);
}

static void begin_change(changes *shared) {
    (void)pthread_mutex_lock(&shared->lock);
    (void)atomic_fetch_add(&shared->version, 1);
}

static void end_change(changes *shared) {
    (void)atomic_fetch_add(&shared->version, 1);
    (void)pthread_mutex_unlock(&shared->lock);
}

static uint64_t read_place(const kw_filter *filter, uint64_t place) {
    const uint64_t bit = place * filter->shape.probes;
    const uint64_t *const word = &filter->table.words[bit / 64];
    uint64_t bits = __atomic_load_n(word, __ATOMIC_ACQUIRE) >> (bit % 64);
    if (bit % 64 + filter->shape.probes > 64) {
        bits |= __atomic_load_n(word + 1, __ATOMIC_ACQUIRE) << 1 << (63 - bit % 64);
    }
    return bits & largest_fingerprint(filter);
}

/* Gives what the place held. */
static uint64_t swap_place(kw_filter *filter, uint64_t place, uint64_t fingerprint) {
    const uint64_t old = read_place(filter, place);
    const uint64_t flips = old ^ fingerprint;
    const uint64_t bit = place * filter->shape.probes;
    uint64_t *const word = &filter->table.words[bit / 64];
    __atomic_store_n(word, kw_word_read(word) ^ flips << (bit % 64), __ATOMIC_RELEASE);
    if (bit % 64 + filter->shape.probes > 64) {
        __atomic_store_n(word + 1, kw_word_read(word + 1) ^ flips >> 1 >> (63 - bit % 64),
                         __ATOMIC_RELEASE);
    }
    return old;
}

static entry entry_of(const kw_filter *filter, kw_hash hash) {
    return (entry){.fingerprint = 1 + kw_scale(hash.high, largest_fingerprint(filter)),
                   .bucket = kw_scale(hash.low, filter->shape.cells)};
}

/* The two buckets add up to a number that the fingerprint decides. Unlike the usual XOR, that needs
 * no power of two for a size. */
static entry other_side(const kw_filter *filter, entry here) {
    const uint64_t buckets = filter->shape.cells;
    const uint64_t sum = kw_scale(kw_scramble(here.fingerprint), buckets);
    here.bucket = sum >= here.bucket ? sum - here.bucket : sum + buckets - here.bucket;
    return here;
}

static uint64_t find_in_bucket(const kw_filter *filter, uint64_t bucket, uint64_t wanted) {
    for (uint64_t place = bucket * PLACES; place < (bucket + 1) * PLACES; place++) {
        if (read_place(filter, place) == wanted) {
            return place;
        }
    }
    return NO_PLACE;
}

/* A place in either of the entry's buckets that holds `wanted`. */
static uint64_t find(const kw_filter *filter, entry key, uint64_t wanted) {
    const uint64_t place = find_in_bucket(filter, key.bucket, wanted);
    return place != NO_PLACE ? place
                             : find_in_bucket(filter, other_side(filter, key).bucket, wanted);
}

static void prefetch(const kw_filter *filter, kw_hash hash) {
    const entry key = entry_of(filter, hash);
    const uint64_t bits = bits_per_bucket(&filter->shape);
    __builtin_prefetch(&filter->table.words[key.bucket * bits / 64]);
    __builtin_prefetch(&filter->table.words[other_side(filter, key).bucket * bits / 64]);
}

static bool test(const kw_filter *filter, kw_hash hash) {
    changes *const shared = filter->state;
    const entry key = entry_of(filter, hash);
    const uint64_t version = atomic_load(&shared->version);
    uint64_t place = find(filter, key, key.fingerprint);
    if (version % 2 != 0 || version != atomic_load(&shared->version)) {
        (void)pthread_mutex_lock(&shared->lock);
        place = find(filter, key, key.fingerprint);
        (void)pthread_mutex_unlock(&shared->lock);
    }
    return place != NO_PLACE;
}

/* Pushes fingerprints along a random path until one finds a free place. If none does, it walks the
 * path backwards, so that the key left over is the new one and not a key that the filter held. */
static bool insert(kw_filter *filter, kw_hash hash) {
    entry homeless = entry_of(filter, hash);
    uint32_t moves = 0;
    for (; moves < MAX_MOVES; moves++) {
        const uint64_t free_place = find(filter, homeless, 0);
        if (free_place != NO_PLACE) {
            (void)swap_place(filter, free_place, homeless.fingerprint);
            return true;
        }
        const uint64_t place = homeless.bucket * PLACES + kw_draw(hash, moves) % PLACES;
        homeless.fingerprint = swap_place(filter, place, homeless.fingerprint);
        homeless = other_side(filter, homeless);
    }
    while (moves-- > 0) {
        homeless = other_side(filter, homeless);
        const uint64_t place = homeless.bucket * PLACES + kw_draw(hash, moves) % PLACES;
        homeless.fingerprint = swap_place(filter, place, homeless.fingerprint);
    }
    return false;
}

static kw_status add(kw_filter *filter, kw_hash hash, bool *was_new, kw_error *error) {
    const entry key = entry_of(filter, hash);
    begin_change(filter->state);
    *was_new = find(filter, key, key.fingerprint) == NO_PLACE;
    const bool inserted = insert(filter, hash);
    end_change(filter->state);
    if (!inserted) {
        return kw_fail(error, KW_ERR_FULL, "the cuckoo filter has no room for %s",
                       *was_new ? "another key" : "another copy of this key");
    }
    return KW_OK;
}

static bool remove_one(kw_filter *filter, kw_hash hash) {
    const entry key = entry_of(filter, hash);
    begin_change(filter->state);
    const uint64_t place = find(filter, key, key.fingerprint);
    if (place != NO_PLACE) {
        (void)swap_place(filter, place, 0);
    }
    end_change(filter->state);
    return place != NO_PLACE;
}

static void measure(const kw_filter *filter, kw_filter_info *info) {
    for (uint64_t place = 0; place < filter->shape.cells * PLACES; place++) {
        info->keys += read_place(filter, place) != 0;
    }
    const double compared = 2 * (double)info->keys / (double)filter->shape.cells;
    info->current_rate = -expm1(-compared / (double)largest_fingerprint(filter));
}

static void clear(kw_filter *filter) {
    begin_change(filter->state);
    kw_table_clear(&filter->table);
    end_change(filter->state);
}

static void write_table(const kw_filter *filter, kw_archive *archive) {
    changes *const shared = filter->state;
    (void)pthread_mutex_lock(&shared->lock);
    kw_archive_put_table(archive, &filter->table);
    (void)pthread_mutex_unlock(&shared->lock);
}

const kw_kind kw_cuckoo_kind = {
    .name = "cuckoo",
    .plan = plan,
    .bits_per_cell = bits_per_bucket,
    .outline = outline,
    .open = open_cuckoo,
    .close = close_cuckoo,
    .prefetch = prefetch,
    .test = test,
    .add = add,
    .remove = remove_one,
    .measure = measure,
    .clear = clear,
    .write = write_table,
};
