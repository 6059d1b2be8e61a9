/* Living beside the application, its pooler, and instances of release 1.0. */
#include "database.h"

int main(int argc, char **argv) {
    start_cluster(argc, argv, (const char *[]){"--wal_level=logical", NULL});
    return stop_cluster(run_guest() + run_pooler() + run_upgrade());
}
