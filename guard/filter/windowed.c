/* The windowed filter: a list of scalable filters, one for each period, that share one seed. */
#include "base/clock.h"
#include "filter/kinds.h"
#include "filter/periods.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct period {
    struct period *next;
    uint64_t number;
    kw_filter *filter;
} period;

typedef struct window {
    pthread_rwlock_t lock; /* over `newest` and `hooks`; each period guards its own keys */
    period *newest;        /* sorted, the oldest last */
    kw_window_hooks hooks;
    char prefix[KW_MAX_PREFIX_LENGTH + 1];
} window;

static kw_shape period_shape(const kw_shape *whole) {
    return (kw_shape){.kind = KW_FILTER_SCALABLE,
                      .capacity = whole->capacity,
                      .error_rate = whole->error_rate / whole->probes};
}

static bool is_sound(const kw_shape *shape) {
    if (shape->probes == 0 || shape->probes > KW_MAX_PERIODS || shape->cells == 0 ||
        shape->cells > KW_MAX_PERIOD_SECONDS) {
        return false;
    }
    const kw_shape one = period_shape(shape);
    return kw_shape_is_sound(&one);
}

static void outline(const kw_shape *shape, kw_filter_info *info) {
    const kw_shape one = period_shape(shape);
    const kw_filter_info each = kw_shape_outline(&one);
    info->capacity = each.capacity * shape->probes;
    info->bits = each.bits * shape->probes;
    info->hashes = each.hashes;
}

static kw_status open_windowed(kw_filter *filter, kw_error *error) {
    window *const own = calloc(1, sizeof *own);
    if (own == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a windowed filter");
    }
    /* Writers go first, or a steady flow of lookups would keep a new period from starting. */
    own->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    filter->state = own;
    return KW_OK;
}

static kw_status start(kw_filter *filter, const kw_filter_options *options, kw_error *error) {
    (void)error;
    window *const own = filter->state;
    const char *const prefix = kw_period_prefix(options->name);
    memcpy(own->prefix, prefix, strlen(prefix) + 1);
    return KW_OK;
}

static void name_period(char name[KW_WINDOW_NAME_SIZE], const kw_filter *filter,
                        const period *named) {
    const window *const own = filter->state;
    kw_period_name(name, own->prefix, filter->shape.cells, named->number);
}

/* Frees a list that no other thread can reach. `hooks` may be NULL. */
static void retire(const kw_filter *filter, period *list, const kw_window_hooks *hooks) {
    while (list != NULL) {
        period *const gone = list;
        list = gone->next;
        if (hooks != NULL && hooks->expired != NULL) {
            char name[KW_WINDOW_NAME_SIZE];
            name_period(name, filter, gone);
            hooks->expired(hooks->context, name, gone->filter);
        }
        kw_filter_close(gone->filter);
        free(gone);
    }
}

static void close_windowed(kw_filter *filter) {
    window *const own = filter->state;
    retire(filter, own->newest, NULL);
    (void)pthread_rwlock_destroy(&own->lock);
    free(own);
}

/* Takes the lock, and gives the number of the current period. */
static uint64_t enter(const kw_filter *filter, bool to_change) {
    window *const own = filter->state;
    (void)(to_change ? pthread_rwlock_wrlock(&own->lock) : pthread_rwlock_rdlock(&own->lock));
    const int64_t time = own->hooks.clock != NULL ? own->hooks.clock(own->hooks.context)
                                                  : kw_read_clock(CLOCK_REALTIME);
    return kw_period_at(filter->shape.cells, time);
}

static void leave(const kw_filter *filter) {
    window *const own = filter->state;
    (void)pthread_rwlock_unlock(&own->lock);
}

static period *newest_of(const kw_filter *filter) {
    return ((window *)filter->state)->newest;
}

static bool is_alive(const kw_filter *filter, const period *one, uint64_t now) {
    return one != NULL && one->number + filter->shape.probes > now;
}

/* Unlinks the expired periods, releases the lock, and then frees them. */
static void unlock_and_expire(kw_filter *filter, uint64_t now) {
    window *const own = filter->state;
    period **link = &own->newest;
    while (is_alive(filter, *link, now)) {
        link = &(*link)->next;
    }
    period *oldest_first = NULL;
    while (*link != NULL) {
        period *const expired = *link;
        *link = expired->next;
        expired->next = oldest_first;
        oldest_first = expired;
    }
    const kw_window_hooks hooks = own->hooks;
    leave(filter);
    retire(filter, oldest_first, &hooks);
}

/* Where the period of this number is, or belongs. */
static period **link_to(const kw_filter *filter, uint64_t number) {
    period **link = &((window *)filter->state)->newest;
    while (*link != NULL && (*link)->number > number) {
        link = &(*link)->next;
    }
    return link;
}

static period *find(const kw_filter *filter, uint64_t number) {
    period *const found = *link_to(filter, number);
    return found != NULL && found->number == number ? found : NULL;
}

/* Puts `part` into the list as a new period. If memory runs out, it closes `part`. */
static kw_status adopt(period **link, uint64_t number, kw_filter *part, kw_error *error) {
    period *const made = malloc(sizeof *made);
    if (made == NULL) {
        kw_filter_close(part);
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a period");
    }
    *made = (period){.next = *link, .number = number, .filter = part};
    *link = made;
    return KW_OK;
}

static kw_status create(kw_filter *filter, uint64_t number, kw_error *error) {
    const kw_shape shape = period_shape(&filter->shape);
    const kw_filter_options options = {.seed = filter->hasher.seed};
    kw_filter *part = NULL;
    const kw_status status = kw_filter_start(&part, &shape, &options, error);
    return status == KW_OK ? adopt(link_to(filter, number), number, part, error) : status;
}

static bool any_period_has(const kw_filter *filter, kw_hash hash, uint64_t now) {
    for (const period *one = newest_of(filter); is_alive(filter, one, now); one = one->next) {
        if (kw_scalable_kind.test(one->filter, hash)) {
            return true;
        }
    }
    return false;
}

static bool test(const kw_filter *filter, kw_hash hash) {
    const bool found = any_period_has(filter, hash, enter(filter, false));
    leave(filter);
    return found;
}

/* Whether the current period exists, and none waits to be freed. */
static bool is_up_to_date(const kw_filter *filter, uint64_t now) {
    const period *oldest = find(filter, now);
    while (oldest != NULL && oldest->next != NULL) {
        oldest = oldest->next;
    }
    return is_alive(filter, oldest, now);
}

/* A key that is in an older period is added to the current one too, so that it expires later. */
static kw_status add_to_current(kw_filter *filter, kw_hash hash, uint64_t now, bool *was_new,
                                kw_error *error) {
    *was_new = !any_period_has(filter, hash, now);
    bool new_to_period = false;
    return kw_scalable_kind.add((*link_to(filter, now))->filter, hash, &new_to_period, error);
}

static kw_status add(kw_filter *filter, kw_hash hash, bool *was_new, kw_error *error) {
    uint64_t now = enter(filter, false);
    if (is_up_to_date(filter, now)) {
        const kw_status status = add_to_current(filter, hash, now, was_new, error);
        leave(filter);
        return status;
    }
    leave(filter);

    now = enter(filter, true);
    kw_status status = find(filter, now) == NULL ? create(filter, now, error) : KW_OK;
    if (status == KW_OK) {
        status = add_to_current(filter, hash, now, was_new, error);
    }
    unlock_and_expire(filter, now);
    return status;
}

static void measure(const kw_filter *filter, kw_filter_info *info) {
    kw_filter_measure_parts(info);
    const uint64_t now = enter(filter, false);
    for (const period *one = newest_of(filter); is_alive(filter, one, now); one = one->next) {
        kw_filter_measure_part(one->filter, info);
    }
    leave(filter);
}

static void clear(kw_filter *filter) {
    (void)enter(filter, false);
    for (period *one = newest_of(filter); one != NULL; one = one->next) {
        kw_filter_clear(one->filter);
    }
    leave(filter);
}

/* Expired periods are saved too, so that whoever loads them still gets the callback. */
static void write_periods(const kw_filter *filter, kw_archive *archive) {
    const window *const own = filter->state;
    kw_archive_put(archive, strlen(own->prefix));
    kw_archive_put_bytes(archive, (kw_bytes){own->prefix, strlen(own->prefix)});
    (void)enter(filter, false);
    uint64_t count = 0;
    for (const period *one = own->newest; one != NULL; one = one->next) {
        count++;
    }
    kw_archive_put(archive, count);
    for (const period *one = own->newest; one != NULL; one = one->next) {
        kw_archive_put(archive, one->number);
        kw_filter_write(one->filter, archive);
    }
    leave(filter);
}

static kw_status read_periods(kw_filter *filter, kw_archive *archive, kw_error *error) {
    window *const own = filter->state;
    const uint64_t length = kw_archive_get(archive);
    if (length > KW_MAX_PREFIX_LENGTH) {
        return kw_archive_refuse("name", error);
    }
    kw_archive_get_bytes(archive, own->prefix, (size_t)length);
    period **end = &own->newest;
    uint64_t bound = kw_period_at(filter->shape.cells, INT64_MAX) + 1;
    for (uint64_t count = kw_archive_get(archive); count > 0; count--) {
        const uint64_t number = kw_archive_get(archive);
        if (number >= bound) {
            return kw_archive_refuse("period", error);
        }
        bound = number;
        kw_status status = adopt(end, number, NULL, error);
        if (status == KW_OK) {
            status =
                kw_filter_read_part(&(*end)->filter, filter, KW_FILTER_SCALABLE, archive, error);
        }
        if (status != KW_OK) {
            return status;
        }
        /* The capacity sizes the next period, so a small file must not claim a vast one. */
        if ((*end)->filter->shape.capacity != filter->shape.capacity) {
            return kw_archive_refuse("period", error);
        }
        end = &(*end)->next;
    }
    return KW_OK;
}

const kw_kind kw_windowed_kind = {
    .name = "windowed",
    .is_sound = is_sound,
    .outline = outline,
    .open = open_windowed,
    .start = start,
    .close = close_windowed,
    .test = test,
    .add = add,
    .measure = measure,
    .clear = clear,
    .write = write_periods,
    .read = read_periods,
};

static bool is_windowed(const kw_filter *filter, kw_error *error) {
    if (filter->kind != &kw_windowed_kind) {
        (void)kw_fail(error, KW_ERR_UNSUPPORTED, "a %s filter has no periods", filter->kind->name);
    }
    return filter->kind == &kw_windowed_kind;
}

kw_status kw_window_reserve(kw_filter *filter, int64_t time, bool *created, kw_error *error) {
    bool ignored;
    created = created != NULL ? created : &ignored;
    *created = false;
    if (!is_windowed(filter, error)) {
        return KW_ERR_UNSUPPORTED;
    }
    const period wanted = {.number = kw_period_at(filter->shape.cells, time)};
    const uint64_t now = enter(filter, true);
    kw_status status = KW_OK;
    if (!is_alive(filter, &wanted, now) || wanted.number > now + 1) {
        char name[KW_WINDOW_NAME_SIZE];
        name_period(name, filter, &wanted);
        status = kw_fail(error, KW_ERR_INVALID, "%s is neither alive nor the next period", name);
    } else if (find(filter, wanted.number) == NULL) {
        status = create(filter, wanted.number, error);
        *created = status == KW_OK;
    }
    unlock_and_expire(filter, now);
    return status;
}

bool kw_window_exists(const kw_filter *filter, const char *name) {
    if (!is_windowed(filter, NULL)) {
        return false;
    }
    bool found = false;
    const uint64_t now = enter(filter, false);
    for (const period *one = newest_of(filter); !found && is_alive(filter, one, now);
         one = one->next) {
        char its_name[KW_WINDOW_NAME_SIZE];
        name_period(its_name, filter, one);
        found = strcmp(its_name, name) == 0;
    }
    leave(filter);
    return found;
}

kw_status kw_window_expire(kw_filter *filter, kw_error *error) {
    if (!is_windowed(filter, error)) {
        return KW_ERR_UNSUPPORTED;
    }
    unlock_and_expire(filter, enter(filter, true));
    return KW_OK;
}

kw_status kw_window_set_hooks(kw_filter *filter, const kw_window_hooks *hooks, kw_error *error) {
    if (!is_windowed(filter, error)) {
        return KW_ERR_UNSUPPORTED;
    }
    kw_window_hooks ours;
    const kw_status status = kw_options_copy(&ours, sizeof ours, hooks, "kw_window_hooks", error);
    if (status == KW_OK) {
        window *const own = filter->state;
        (void)pthread_rwlock_wrlock(&own->lock);
        own->hooks = ours;
        leave(filter);
    }
    return status;
}
