/* Joined values, other kinds of key, and many tables. */
#include "database.h"

int main(int argc, char **argv) {
    start_cluster(argc, argv, NULL);
    return stop_cluster(run_dependencies() + run_keys() + run_sharing());
}
