/* cc wrap-lookup.c $(pkg-config --cflags --libs keyweir-memory) && ./a.out 2 002 999 */
#include <keyweir/memory.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The lookup that you already have. If its query fails, return kw_fail(error, ...). */
static kw_status load(void *database, kw_load *row, kw_error *error) {
    (void)database, (void)error;
    if (row->integer == 2) {
        return row->found(row, "teapot", strlen("teapot"));
    }
    return KW_ABSENT;
}

/* Lists every key, as in SELECT id FROM products. */
static kw_status scan(void *database, kw_scan *keys, kw_error *error) {
    (void)database, (void)error;
    return keys->add_int64(keys, 2);
}

static _Noreturn void fail(const kw_error *error) {
    fprintf(stderr, "wrap-lookup: %s\n", error->message);
    exit(EXIT_FAILURE);
}

static void print_product(kw_guard *guard, const char *id) {
    kw_result row;
    kw_error error;
    switch (kw_get(guard, id, strlen(id), NULL, &row, &error)) {
    case KW_OK: printf("%s: %s (%s)\n", id, row.value, kw_layer_name(row.layer)); break;
    case KW_ABSENT: printf("%s: absent (%s)\n", id, kw_layer_name(row.layer)); break;
    default: fail(&error); /* busy or failed, which a service would answer with 503 or 500 */
    }
    kw_result_release(&row);
}

int main(int argc, char **argv) {
    kw_error error;
    kw_cache *cache;
    if (kw_memory_cache_open(&cache, NULL, &error) != KW_OK) {
        fail(&error);
    }

    kw_source source = KW_SOURCE_INIT;
    source.key_kind = KW_KEY_INT64;
    source.load = load;
    source.scan = scan;

    kw_guard_options options = KW_GUARD_OPTIONS_INIT;
    options.name = "products";
    options.source = &source;
    options.cache = cache;
    options.sole_writer = true; /* or options.feed, if any other process writes */
    kw_guard *guard;
    if (kw_guard_open(&guard, &options, &error) != KW_OK) {
        fail(&error);
    }

    for (int i = 1; i < argc; i++) {
        print_product(guard, argv[i]);
    }
    kw_guard_close(guard);
    kw_cache_close(cache);
    return EXIT_SUCCESS;
}
