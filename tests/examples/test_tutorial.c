/* Follows docs/tutorial.md. In its console blocks, a line that starts with "$ " is a command, and
 * any other is something that the commands must print, in that order. */
#include "harness.h"

#include "support/mariadb.h"

static test_server *redis;

/* The lines of every block of this language, one after the other. */
static const char *blocks_of(const char *language) {
    return run(0, LIST("awk", "-v", text("fence=```%s", language),
                       "/^```/ { inside = $0 == fence; next } inside",
                       text("%s/docs/tutorial.md", SOURCE)));
}

static const char *lines_of(const char *block, const char *sed_script) {
    return run(0, LIST("sh", "-c", "printf %s \"$0\" | sed -n \"$1\"", block, sed_script));
}

/* The arguments stand in for the page's first block, in which readers name their own servers. */
static void follow(const char *owner, const char *db, const char *shell, int redis_database) {
    sql(owner, "CREATE TABLE products(id bigint PRIMARY KEY, name text, price_cents bigint);"
               "INSERT INTO products VALUES (6, 'Mug', 5), (7, 'Jug', 9), (8, 'Cup', 4);"
               "CREATE USER shop; GRANT SELECT ON products TO shop");
    const char *settings =
        text("PATH=%s:$PATH OWNER='%s' DB='%s' CACHE=%s/%d ADDRESS=127.0.0.1:%d\n"
             "sql() { %s \"$1\"; }\n"
             "trap 'echo \"failed: $BASH_COMMAND\"' ERR\n"
             "export no_proxy='*'; trap 'kill $! 2>/dev/null || true' EXIT\n",
             PROGRAMS, owner, db, redis->url, redis_database, test_free_port(), shell);
    const char *console = blocks_of("console");
    const char *output =
        run(0, LIST("bash", "-ec", text("%s%s", settings, lines_of(console, "s/^\\$ //p"))));

    int checked = 0;
    const char *rest = output;
    for (const char *line = lines_of(console, "/^\\$ /!p"); *line; line = strchr(line, '\n') + 1) {
        const char *expected = text("%.*s", (int)strcspn(line, "\n"), line);
        const char *found = strstr(rest, expected);
        if (!found) {
            fputs(output, stderr);
            fail_msg("\"%s\" does not come after byte %td", expected, rest - output);
            return;
        }
        rest = found + strlen(expected);
        checked++;
    }
    assert_true(checked > 15);
}

static void it_works_on_postgresql(void **state) {
    (void)state;
    test_server *server = test_postgres_start(NULL);
    follow(server->url,
           text("postgresql://shop@127.0.0.1:%d%s", server->port, strrchr(server->url, '/')),
           "psql -Xq \"$OWNER\" -c", 1);
    test_server_stop(server);
}

static void it_works_on_mysql(void **state) {
    (void)state;
    test_server *server = test_mariadb_start(NULL);
    follow(server->url, text("mysql://shop@127.0.0.1:%d/shop", server->port),
           text("mariadb --no-defaults -uroot -h127.0.0.1 -P%d shop -e", server->port), 2);
    test_server_stop(server);
}

static void its_c_compiles_for_both(void **state) {
    (void)state;
    const char *const sources[] = {
        blocks_of("c"), lines_of(blocks_of("c"), "s/postgres/mysql/g; s/POSTGRES/MYSQL/g; p")};
    const char *compile =
        "printf %s \"$0\" | cc -fsyntax-only -Wall -Werror -I\"$1/guard/include\" "
        "-I\"$1\"/adapters/{postgres,mysql,redis}/include -xc -";
    for (size_t i = 0; i < COUNT(sources); i++) {
        assert_contains(sources[i], "kw_guard_open");
        run(0, LIST("bash", "-c", compile, sources[i], SOURCE));
    }
}

int main(void) {
    redis = test_redis_start(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_works_on_postgresql),
        cmocka_unit_test(it_works_on_mysql),
        cmocka_unit_test(its_c_compiles_for_both),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_server_stop(redis);
    return failures;
}
