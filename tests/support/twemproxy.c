#include "support/twemproxy.h"

#include "support/testing.h"

#include <stdio.h>

test_server *test_twemproxy_start(test_server *const *shards, size_t count) {
    const int port = test_free_port();
    char path[320];
    snprintf(path, sizeof path, "%s/twemproxy.yml", test_directory());
    FILE *const file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file,
            "pool:\n  listen: 127.0.0.1:%d\n  redis: true\n  hash: murmur\n"
            "  distribution: modula\n  servers:\n",
            port);
    for (size_t i = 0; i < count; i++) {
        fprintf(file, "    - 127.0.0.1:%d:1 shard%zu\n", shards[i]->port, i);
    }
    fclose(file);

    char statistics[16];
    snprintf(statistics, sizeof statistics, "%d", test_free_port());
    /* Debian's default log and pid file are the system service's, and need its permissions. */
    test_server *const proxy =
        test_program_start((const char *[]){"/usr/sbin/nutcracker", "-c", path, "-a", "127.0.0.1",
                                            "-s", statistics, "-o", "log", "-p", "pid", NULL},
                           port);
    snprintf(proxy->url, sizeof proxy->url, "redis://127.0.0.1:%d", port);
    return proxy;
}
