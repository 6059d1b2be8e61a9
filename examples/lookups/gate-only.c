/* kw_check in front of cache code that stays as it is. The guard needs no cache and no loader. */
#include "catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The cache-aside code that the service already has. Only rows get cached, so on its own it sends
 * every unknown id to the database. */
static void print_product(const char *id_text) {
    static struct slot {
        int64_t id;
        char name[CATALOG_NAME_SIZE];
    } cache[256];
    struct slot row = {.id = strtoll(id_text, NULL, 10)};
    struct slot *slot = &cache[(uint64_t)row.id % (sizeof cache / sizeof *cache)];

    if (slot->name[0] && slot->id == row.id) {
        printf("%s: %s (cache)\n", id_text, slot->name);
    } else if (catalog_query(row.id, row.name)) {
        *slot = row;
        printf("%s: %s (database)\n", id_text, row.name);
    } else {
        printf("%s: absent (database)\n", id_text);
    }
}

static kw_status print_guarded(kw_guard *guard, const char *id, kw_error *error) {
    kw_status status = kw_check(guard, id, strlen(id), NULL, error);
    if (status == KW_ABSENT) {
        printf("%s: absent (filter)\n", id);
        return KW_OK;
    }
    if (status == KW_OK) {
        print_product(id);
    }
    return status;
}

int main(int argc, char **argv) {
    id_list list = ids_from_arguments(
        argc, argv, "Asks the filter about each id before the program's own cache and database.");

    kw_source source = KW_SOURCE_INIT;
    source.key_kind = KW_KEY_INT64;
    source.scan = catalog_scan;
    kw_guard_options options = KW_GUARD_OPTIONS_INIT;
    options.name = "products";
    options.source = &source;
    options.sole_writer = true; /* a promise to call kw_changed after every write */

    kw_guard *guard;
    kw_error error;
    kw_status status = kw_guard_open(&guard, &options, &error);
    for (size_t i = 0; i < list.count && status == KW_OK; i++) {
        status = print_guarded(guard, list.ids[i], &error);
    }
    kw_guard_close(guard);
    if (status != KW_OK) {
        fprintf(stderr, "gate-only: %s\n", error.message);
        return 1;
    }
    return 0;
}
