/* cc wrap-lookup.c $(pkg-config --cflags --libs keyweir-memory) && ./a.out 2 002 999 */
#include <keyweir/memory.h>
#include <stdio.h>
#include <string.h>

static const char *get_product(int64_t id) { /* the lookup that you already have */
    return id == 2 ? "teapot" : NULL;
}

static kw_status load(void *database, kw_load *row, kw_error *error) {
    (void)database, (void)error; /* if a query fails, return kw_fail(error, ...) */
    const char *name = get_product(row->integer);
    return name ? row->found(row, name, strlen(name)) : KW_ABSENT;
}

static kw_status scan(void *database, kw_scan *keys, kw_error *error) {
    (void)database, (void)error;
    return keys->add_int64(keys, 2); /* for each row of SELECT id FROM products */
}

int main(int argc, char **argv) {
    kw_source source = {sizeof source, .key_kind = KW_KEY_INT64, .load = load, .scan = scan};
    kw_guard_options options = {sizeof options, .name = "products", .source = &source};
    kw_cache *cache;
    kw_guard *guard = NULL;
    kw_error error;
    kw_status status = kw_memory_cache_open(&cache, NULL, &error);
    options.cache = cache;
    options.sole_writer = true; /* or options.feed, if anyone else writes */
    status = status == KW_OK ? kw_guard_open(&guard, &options, &error) : status;
    for (int i = 1; i < argc && status >= KW_OK; i++) { /* failures are negative */
        kw_result row;
        status = kw_get(guard, argv[i], strlen(argv[i]), NULL, &row, &error);
        printf("%s: %s (%s)\n", argv[i], status == KW_OK ? row.value : kw_status_name(status),
               kw_layer_name(row.layer));
        kw_result_release(&row);
    }
    kw_guard_close(guard);
    kw_cache_close(cache);
    if (status < KW_OK) {
        fprintf(stderr, "wrap-lookup: %s\n", error.message);
    }
    return status < KW_OK;
}
