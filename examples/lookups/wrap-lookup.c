/* cc wrap-lookup.c $(pkg-config --cflags --libs keyweir-memory) */
#include <keyweir/memory.h>
#include <stdio.h>
#include <string.h>

/* The lookup that you already have. Here, products 1 to 3. */
static const char *get_product(int64_t id) {
    static const char *const names[] = {"kettle", "teapot", "mug"};
    return id >= 1 && id <= 3 ? names[id - 1] : NULL;
}

static kw_status load(void *database, kw_load *row, kw_error *error) {
    (void)database, (void)error; /* if a query fails, return kw_fail(error, ...) */
    const char *name = get_product(row->integer);
    return name ? row->found(row, name, strlen(name)) : KW_ABSENT;
}

static kw_status scan(void *database, kw_scan *keys, kw_error *error) {
    (void)database, (void)error;
    kw_status status = KW_OK;
    for (int64_t id = 1; id <= 3 && status == KW_OK; id++) { /* SELECT id FROM products */
        status = keys->add_int64(keys, id);
    }
    return status;
}

static kw_status open_guard(kw_guard **guard, const kw_cache *cache, kw_error *error) {
    kw_source source = {sizeof source, .key_kind = KW_KEY_INT64, .load = load, .scan = scan};
    kw_guard_options options = {sizeof options, .name = "products", .source = &source,
                                .cache = cache, .sole_writer = true}; /* or give it a .feed */
    return kw_guard_open(guard, &options, error);
}

static kw_status print_product(kw_guard *guard, const char *id, kw_error *error) {
    kw_result result;
    kw_status status = kw_get(guard, id, strlen(id), NULL, &result, error);
    if (status != KW_OK && status != KW_ABSENT) {
        return status; /* busy or failed, which is not the same as absent */
    }
    printf("%s: %s (%s)\n", id, status == KW_OK ? result.value : "absent",
           kw_layer_name(result.layer));
    kw_result_release(&result);
    return KW_OK;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '-') {
            bool help = strcmp(argv[i], "--help") == 0;
            fprintf(help ? stdout : stderr, "%s%s\n", help ? "" : "unknown flag ",
                    help ? "Usage: wrap-lookup [ID...]  (default: 2 2 999)" : argv[i]);
            return help ? 0 : 2;
        }
    }
    kw_cache *cache = NULL;
    kw_guard *guard = NULL;
    kw_error error;
    bool ok = kw_memory_cache_open(&cache, NULL, &error) == KW_OK &&
              open_guard(&guard, cache, &error) == KW_OK;
    const char *const sample[] = {"2", "2", "999"};
    for (int i = 0; ok && i < (argc > 1 ? argc - 1 : 3); i++) {
        ok = print_product(guard, argc > 1 ? argv[i + 1] : sample[i], &error) == KW_OK;
    }
    if (!ok) {
        fprintf(stderr, "wrap-lookup: %s\n", error.message);
    }
    kw_guard_close(guard);
    kw_cache_close(cache);
    return ok ? 0 : 1;
}
