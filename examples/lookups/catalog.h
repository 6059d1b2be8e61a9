/* What gate-only and event-loop share: a stand-in for a database, and a command line of ids. */
#ifndef CATALOG_H
#define CATALOG_H

#include <keyweir/keyweir.h>

#define CATALOG_SIZE 1000
#define CATALOG_NAME_SIZE 32

/* Finds products 1 to CATALOG_SIZE, and takes a few milliseconds either way. */
bool catalog_query(int64_t id, char name[CATALOG_NAME_SIZE]);

/* A kw_source's scan. */
kw_status catalog_scan(void *context, kw_scan *scan, kw_error *error);

typedef struct id_list {
    const char *const *ids;
    size_t count;
} id_list;

/* The arguments, or a sample if there are none. Exits on --help or an unknown flag. */
id_list ids_from_arguments(int argc, char **argv, const char *description);

#endif
