/* Runs every suite, or the tests whose names match the argument. */
#include "database.h"

int main(int argc, char **argv) {
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    server = test_postgres_start((const char *[]){"--max_prepared_transactions=2", NULL});
    reconnect_admin();
    sql("CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN");
    tear_down(NULL);
    int failed = run_conformance() + run_spellings() + run_source() + run_feed() + run_install() +
                 run_outages();
    PQfinish(admin);
    test_server_stop(server);
    return failed != 0;
}
