#include "support/redis_cli.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

static _Thread_local char output[65536];

__attribute__((noreturn)) static void give_up(const char *what) {
    fprintf(stderr, "gave up on %s; the last output was:\n%s\n", what, output);
    fflush(NULL);
    _exit(1);
}

const char *test_program_output(const char *const *argv, const char *input) {
    int in = memfd_create("input", MFD_CLOEXEC);
    int out = memfd_create("output", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, out, STDERR_FILENO);
    pid_t child = 0;
    if (pwrite(in, input, strlen(input), 0) < 0 ||
        posix_spawnp(&child, argv[0], &files, NULL, (char *const *)argv, environ) != 0) {
        give_up(argv[0]);
    }
    posix_spawn_file_actions_destroy(&files);
    waitpid(child, NULL, 0);
    ssize_t length = pread(out, output, sizeof output - 1, 0);
    while (length > 0 && output[length - 1] == '\n') {
        length--;
    }
    output[length > 0 ? length : 0] = '\0';
    close(in);
    close(out);
    return output;
}

/* The argument after `flag` on the server's command line, or NULL. */
static const char *setting(const test_server *server, const char *flag) {
    for (char **argument = server->argv; *argument != NULL; argument++) {
        if (strcmp(*argument, flag) == 0) {
            return argument[1];
        }
    }
    return NULL;
}

const char *test_redis_cli(const test_server *server, const char *format, ...) {
    char commands[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(commands, sizeof commands, format, arguments);
    va_end(arguments);

    char port[16];
    snprintf(port, sizeof port, "%d", server->port);
    const char *argv[16] = {"redis-cli", "-h", "127.0.0.1", "-p", port, "--no-auth-warning"};
    const char **next = argv + 6;
    if (setting(server, "--requirepass") != NULL) {
        *next++ = "-a";
        *next++ = setting(server, "--requirepass");
    }
    if (setting(server, "--tls-port") != NULL) {
        const char *tls[] = {"--tls",
                             "--cacert",
                             setting(server, "--tls-ca-cert-file"),
                             "--cert",
                             setting(server, "--tls-cert-file"),
                             "--key",
                             setting(server, "--tls-key-file")};
        memcpy(next, tls, sizeof tls);
    }
    return test_program_output(argv, commands);
}

bool test_redis_says(const test_server *server, const char *command, const char *part) {
    return strstr(test_redis_cli(server, "%s", command), part) != NULL;
}

void test_redis_linger(long *since, const char *awaited) {
    if (*since == 0) {
        *since = time(NULL);
    }
    if (time(NULL) - *since > PATIENCE_SECONDS) {
        give_up(awaited);
    }
    usleep(50000); /* not less, since each look starts a redis-cli */
}

void test_redis_await(const test_server *server, const char *command, const char *part) {
    for (long since = 0; !test_redis_says(server, command, part);) {
        test_redis_linger(&since, part);
    }
}

long test_redis_info(const test_server *server, const char *name) {
    char label[128];
    snprintf(label, sizeof label, "\n%s:", name);
    const char *found = strstr(test_redis_cli(server, "INFO"), label);
    if (found == NULL) {
        give_up(name);
    }
    return strtol(found + strlen(label), NULL, 10);
}
