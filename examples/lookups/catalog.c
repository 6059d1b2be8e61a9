#include "catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool catalog_query(int64_t id, char name[CATALOG_NAME_SIZE]) {
    nanosleep(&(struct timespec){.tv_nsec = KW_MILLISECONDS(5)}, NULL);
    snprintf(name, CATALOG_NAME_SIZE, "Product %" PRId64, id);
    return id >= 1 && id <= CATALOG_SIZE;
}

kw_status catalog_scan(void *context, kw_scan *scan, kw_error *error) {
    (void)context, (void)error;
    kw_status status = KW_OK;
    for (int64_t id = 1; id <= CATALOG_SIZE && status == KW_OK; id++) {
        status = scan->add_int64(scan, id);
    }
    return status;
}

id_list ids_from_arguments(int argc, char **argv, const char *description) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0) {
            printf("Usage: %s [ID...]\n%s\nProducts 1 to %d exist.\n", argv[0], description,
                   CATALOG_SIZE);
            exit(0);
        }
        if (argv[i][0] == '-') {
            fprintf(stderr, "%s: unknown flag %s\n", argv[0], argv[i]);
            exit(2);
        }
    }
    static const char *const sample[] = {"7", "42", "7", "31337", "junk"};
    return argc > 1 ? (id_list){(const char *const *)argv + 1, (size_t)argc - 1}
                    : (id_list){sample, sizeof sample / sizeof *sample};
}
