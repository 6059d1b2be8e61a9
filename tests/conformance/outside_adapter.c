/* A cache adapter as someone outside the project would write it, under the installed suite. With
 * the argument "careless" its swap compares nothing, which the suite must notice. */
#include <keyweir/conformance/cache_conformance.h>
#include <keyweir/conformance/feed_conformance.h>
#include <keyweir/conformance/source_conformance.h>

#include <pthread.h>
#include <stdlib.h>

typedef struct entry {
    struct entry *next;
    kw_instant expiry;
    size_t key_length;
    size_t value_length;
    char bytes[]; /* the key, and then the value */
} entry;

typedef enum verb { GET, ADD, SWAP, REMOVE } verb;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;
static bool careless;

/* The other suites need a database, so they are only linked. */
int (*const run_source_suite)(const source_subject *) = source_conformance_run;
int (*const run_feed_suite)(const feed_subject *) = feed_conformance_run;

static bool begins_with(const char *bytes, size_t length, kw_bytes start) {
    return start.length <= length &&
           (start.length == 0 || memcmp(bytes, start.data, start.length) == 0);
}

static entry **find(kw_bytes key) {
    entry **link = &entries;
    while (*link && !((*link)->key_length == key.length &&
                      begins_with((*link)->bytes, key.length, key) && (*link)->expiry > kw_now())) {
        link = &(*link)->next;
    }
    return link;
}

static void drop(entry **link) {
    entry *old = *link;
    if (old) {
        *link = old->next;
        free(old);
    }
}

static kw_status store(entry **link, const kw_cache_request *request, kw_error *error) {
    const kw_bytes key = request->key;
    const kw_bytes value = request->value;
    entry *fresh = malloc(sizeof *fresh + key.length + value.length);
    if (!fresh) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory");
    }
    drop(link);
    *fresh = (entry){*link, kw_after(kw_now(), request->ttl), key.length, value.length};
    memcpy(fresh->bytes, key.length ? key.data : "", key.length);
    memcpy(fresh->bytes + key.length, value.length ? value.data : "", value.length);
    *link = fresh;
    return KW_OK;
}

static kw_status apply(verb what, entry **link, kw_cache_request *request, kw_error *error) {
    const entry *old = *link;
    const char *value = old ? old->bytes + old->key_length : NULL;
    switch (what) {
    case GET: return old ? request->found(request, value, old->value_length) : KW_ABSENT;
    case ADD: return old ? KW_CONFLICT : store(link, request, error);
    case SWAP:
        return old && (careless || begins_with(value, old->value_length, request->expected))
                   ? store(link, request, error)
                   : KW_CONFLICT;
    default: drop(link); return KW_OK;
    }
}

static kw_status serve(verb what, kw_cache_request *request, kw_error *error) {
    pthread_mutex_lock(&lock);
    const kw_status status = apply(what, find(request->key), request, error);
    pthread_mutex_unlock(&lock);
    return status;
}

#define DEFINE_VERB(name, what)                                                                    \
    static kw_status name(void *context, kw_cache_request *request, kw_error *error) {             \
        (void)context;                                                                             \
        return serve(what, request, error);                                                        \
    }
DEFINE_VERB(get_entry, GET)
DEFINE_VERB(add_entry, ADD)
DEFINE_VERB(swap_entry, SWAP)
DEFINE_VERB(remove_entry, REMOVE)

int main(int argc, char **argv) {
    careless = argc > 1 && strcmp(argv[1], "careless") == 0;
    kw_cache cache = KW_CACHE_INIT;
    cache.in_process = true;
    cache.get = get_entry;
    cache.add = add_entry;
    cache.swap = swap_entry;
    cache.remove = remove_entry;
    return cache_conformance_run("outside", &cache) != 0;
}
