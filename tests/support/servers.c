#include "support/servers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Below the ephemeral range, so that no client takes the port of a server that is down. So is
 * port + 10000, where a Redis Cluster node puts its bus. */
#define FIRST_PORT 12000
#define PORT_COUNT 8000
#define START_SECONDS 120
#define PATH_SIZE 320
#define MOST_BACKENDS 512

/* Runs once the test has ended, however it ended. Only a paused process needs its help to die. */
static const char janitor_script[] = "read -r _; cat \"$1\"/*/paused | xargs -r kill -KILL;"
                                     "rm -rf \"$1\" || { sleep 1; rm -rf \"$1\"; }";

__attribute__((noreturn, format(printf, 1, 2))) static void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(NULL);
    _exit(1);
}

/* The start of a file, or "" if there is none. */
static char *read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = 0;
    if (file >= 0) {
        length = read(file, text, size - 1);
        close(file);
    }
    text[length > 0 ? length : 0] = '\0';
    return text;
}

__attribute__((noreturn)) static void die_with_log(const test_server *server, const char *program) {
    char log[8192];
    die("%s did not start; is it installed? Its log:\n%s", program,
        read_text(server->directory, "log", log, sizeof log));
}

static void start_janitor(const char *root) {
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) != 0) {
        die("pipe: %m");
    }
    pid_t child = fork();
    if (child == 0) {
        /* A grandchild in its own session: the test's wait() and a Ctrl-C both pass it by. */
        if (setsid() > 0 && fork() == 0) {
            int nowhere = open("/dev/null", O_WRONLY);
            dup2(lifeline[0], STDIN_FILENO);
            dup2(nowhere, STDOUT_FILENO);
            dup2(nowhere, STDERR_FILENO);
            closefrom(STDERR_FILENO + 1);
            execl("/bin/sh", "sh", "-c", janitor_script, "sh", root, (char *)NULL);
        }
        _exit(0);
    }
    close(lifeline[0]);
    waitpid(child, NULL, 0);
}

const char *test_directory(void) {
    static char root[] = "/tmp/keyweir-test-XXXXXX";
    static char paths[4096][48];
    static size_t count;
    if (count == 0) {
        if (mkdtemp(root) == NULL || chmod(root, 0711) != 0) {
            die("%s: %m", root);
        }
        start_janitor(root);
    }
    if (count == sizeof paths / sizeof paths[0]) {
        die("too many test directories");
    }
    char *path = paths[count++];
    snprintf(path, sizeof paths[0], "%s/%zu", root, count);
    if (mkdir(path, 0700) != 0) {
        die("%s: %m", path);
    }
    return path;
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Tests that run side by side agree on who has a port by holding an abstract socket named after it
 * until they end. */
static bool claim_port(int port) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "keyweir-test-port-%d", port);
    struct sockaddr_in address = loopback(port);
    int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int trial = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool claimed = bind(claim, (struct sockaddr *)&name, sizeof name) == 0 &&
                   bind(trial, (struct sockaddr *)&address, sizeof address) == 0;
    close(trial);
    if (!claimed) {
        close(claim);
    }
    return claimed;
}

int test_free_port(void) {
    for (int i = 0; i < PORT_COUNT; i++) {
        int port = FIRST_PORT + (getpid() % PORT_COUNT * 61 + i) % PORT_COUNT;
        if (claim_port(port)) {
            return port;
        }
    }
    die("no free port");
}

/* Who runs the server, or NULL for the test's own user. PostgreSQL refuses to run as root. */
static const struct passwd *account_of(const test_server *server) {
    return server->is_postgres && geteuid() == 0 ? getpwnam("nobody") : NULL;
}

/* SIGQUIT makes PostgreSQL end its backends and free its shared memory. */
static int ending_signal(const test_server *server) {
    return server->is_postgres ? SIGQUIT : SIGKILL;
}

static pid_t spawn(const test_server *server, char *const *argv) {
    const struct passwd *account = account_of(server);
    if (account != NULL && chown(server->directory, account->pw_uid, account->pw_gid) != 0) {
        die("%s: %m", server->directory);
    }
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0) {
        die("fork: %m");
    }
    if (child > 0) {
        return child;
    }
    if (chdir(server->directory) != 0) {
        _exit(127);
    }
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    bool demoted = account == NULL || (setgroups(0, NULL) == 0 && setgid(account->pw_gid) == 0 &&
                                       setuid(account->pw_uid) == 0);
    /* After setuid, which clears it. */
    if (demoted && prctl(PR_SET_PDEATHSIG, ending_signal(server)) == 0 && getppid() == parent) {
        execvp(argv[0], argv);
    }
    _exit(127);
}

static bool redis_has_loaded(int connection) {
    char reply[8];
    return send(connection, "PING\r\n", 6, MSG_NOSIGNAL) == 6 &&
           recv(connection, reply, sizeof reply, 0) > 1 && memcmp(reply, "-L", 2) != 0;
}

static bool accepts_work(const test_server *server) {
    if (server->is_postgres) {
        char text[1024];
        read_text(server->directory, "data/postmaster.pid", text, sizeof text);
        return strtol(text, NULL, 10) == server->pid &&
               (strstr(text, "\nready") != NULL || strstr(text, "\nstandby") != NULL);
    }
    struct sockaddr_in address = loopback(server->port);
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ready = connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
                 (strncmp(server->url, "redis:", 6) != 0 || redis_has_loaded(connection));
    close(connection);
    return ready;
}

void test_server_restart(test_server *server) {
    test_server_kill(server);
    server->pid = spawn(server, server->argv);
    for (time_t give_up = time(NULL) + START_SECONDS; !accepts_work(server); usleep(2000)) {
        if (waitpid(server->pid, NULL, WNOHANG) != 0 || time(NULL) > give_up) {
            die_with_log(server, server->argv[0]);
        }
    }
}

static test_server *new_server(int port, const char *url_start, const char *url_end) {
    test_server *server = calloc(1, sizeof *server);
    if (server == NULL) {
        die("out of memory");
    }
    server->port = port;
    snprintf(server->directory, sizeof server->directory, "%s", test_directory());
    snprintf(server->url, sizeof server->url, "%s127.0.0.1:%d%s", url_start, port, url_end);
    return server;
}

static size_t count_of(const char *const *list) {
    size_t count = 0;
    while (list != NULL && list[count] != NULL) {
        count++;
    }
    return count;
}

/* With a `port_flag`, that and the port go between `base` and `extra`. */
static test_server *launch(test_server *server, const char *const *base, const char *port_flag,
                           const char *const *extra) {
    char port[16];
    snprintf(port, sizeof port, "%d", server->port);
    const char *const *lists[] = {base, (const char *[]){port_flag, port, NULL}, extra};
    char **next = server->argv = calloc(count_of(base) + count_of(extra) + 3, sizeof(char *));
    if (next == NULL) {
        die("out of memory");
    }
    for (size_t list = 0; list < 3; list++) {
        for (size_t i = 0; lists[list] != NULL && lists[list][i] != NULL; i++) {
            *next++ = strdup(lists[list][i]);
        }
    }
    test_server_restart(server);
    return server;
}

test_server *test_redis_start(const char *const *extra) {
    const char *base[] = {"redis-server", "--bind", "127.0.0.1", "--save", "", NULL};
    return launch(new_server(test_free_port(), "redis://", ""), base, "--port", extra);
}

test_server *test_memcached_start(const char *const *extra) {
    /* Only root heeds -u, and a change of user would cancel the parent-death signal. */
    const char *base[] = {"memcached", "-l", "127.0.0.1", "-U", "0", "-t", "2", "-u", "root", NULL};
    return launch(new_server(test_free_port(), "memcached://", ""), base, "-p", extra);
}

/* Debian keeps the server's programs off the PATH. */
static void find_postgres_program(const char *name, char path[PATH_SIZE]) {
    glob_t found;
    snprintf(path, PATH_SIZE, "/usr/lib/postgresql/*/bin/%s", name);
    bool exists = glob(path, 0, NULL, &found) == 0;
    snprintf(path, PATH_SIZE, "%s", exists ? found.gl_pathv[found.gl_pathc - 1] : name);
    globfree(&found);
}

test_server *test_postgres_start(const char *const *extra) {
    test_server *server = new_server(test_free_port(), "postgresql://postgres@", "/postgres");
    server->is_postgres = 1;
    char program[PATH_SIZE];
    find_postgres_program("initdb", program);
    char *initdb[] = {program,      "-Ddata",    "-Upostgres",      "-Atrust", "-EUTF8",
                      "--locale=C", "--no-sync", "--wal-segsize=1", NULL};
    int status = 0;
    if (waitpid(spawn(server, initdb), &status, 0) < 0 || status != 0) {
        die_with_log(server, program);
    }
    find_postgres_program("postgres", program);
    const char *base[] = {program,
                          "-Ddata",
                          "--listen_addresses=127.0.0.1",
                          "--unix_socket_directories=",
                          "--fsync=off",
                          "--shared_buffers=16MB",
                          "--dynamic_shared_memory_type=mmap",
                          NULL};
    return launch(server, base, "-p", extra);
}

test_server *test_program_start(const char *const *argv, int port) {
    return launch(new_server(port, "http://", ""), argv, NULL, NULL);
}

/* The state letter from /proc, or 'Z' for a process that is gone. */
static char state_of(pid_t pid, pid_t *parent) {
    char folder[32];
    char text[512];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    const char *name_end = strrchr(read_text(folder, "stat", text, sizeof text), ')');
    if (name_end == NULL) {
        return 'Z';
    }
    *parent = (pid_t)strtol(name_end + 3, NULL, 10);
    return name_end[2];
}

static void signal_and_await(pid_t pid, int signal_number, const char *states) {
    pid_t parent = 0;
    kill(pid, signal_number);
    while (strchr(states, state_of(pid, &parent)) == NULL) {
        usleep(200);
    }
}

/* Each PostgreSQL backend has a session of its own, so only its parent tells whose it is. */
static size_t list_backends(const test_server *server, pid_t backends[MOST_BACKENDS]) {
    glob_t processes;
    if (!server->is_postgres || glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes) != 0) {
        return 0;
    }
    size_t count = 0;
    for (size_t i = 0; i < processes.gl_pathc && count < MOST_BACKENDS; i++) {
        pid_t pid = (pid_t)strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        pid_t parent = 0;
        if (state_of(pid, &parent) != 'Z' && parent == server->pid) {
            backends[count++] = pid;
        }
    }
    globfree(&processes);
    return count;
}

/* Empties the janitor's list of this server's paused processes, and returns it for writing. */
static int reset_paused_list(const test_server *server) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/paused", server->directory);
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static void require_running(const test_server *server) {
    if (server->pid == 0) {
        die("%s is not running", server->url);
    }
}

void test_server_pause(test_server *server) {
    require_running(server);
    signal_and_await(server->pid, SIGSTOP, "TZ");
    /* /proc showed only the main thread; this waits for the others. */
    siginfo_t ignored;
    waitid(P_PID, server->pid, &ignored, WSTOPPED | WEXITED | WNOWAIT);
    pid_t backends[MOST_BACKENDS];
    size_t count = list_backends(server, backends);
    int paused = reset_paused_list(server);
    for (size_t i = 0; i < count; i++) {
        dprintf(paused, "%d\n", backends[i]);
        signal_and_await(backends[i], SIGSTOP, "TZ");
    }
    if (server->is_postgres) {
        dprintf(paused, "%d\n", server->pid);
    }
    close(paused);
}

void test_server_resume(test_server *server) {
    require_running(server);
    close(reset_paused_list(server));
    pid_t backends[MOST_BACKENDS];
    for (size_t left = list_backends(server, backends); left > 0; left--) {
        kill(backends[left - 1], SIGCONT);
    }
    kill(server->pid, SIGCONT);
}

static void end_with(test_server *server, int signal_number) {
    kill(server->pid, signal_number);
    waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

void test_server_kill(test_server *server) {
    if (server->pid == 0) {
        return;
    }
    if (server->is_postgres) {
        test_server_pause(server);
        close(reset_paused_list(server));
        pid_t backends[MOST_BACKENDS];
        for (size_t left = list_backends(server, backends); left > 0; left--) {
            signal_and_await(backends[left - 1], SIGKILL, "Z");
        }
    }
    end_with(server, SIGKILL);
}

void test_server_stop(test_server *server) {
    if (server == NULL) {
        return;
    }
    if (server->pid != 0) {
        test_server_resume(server);
        end_with(server, ending_signal(server));
    }
    for (char **argument = server->argv; *argument != NULL; argument++) {
        free(*argument);
    }
    free(server->argv);
    free(server);
}
