#include "scripted_server.h"

#include "support/servers.h"
#include "support/testing.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

static int open_socket(int port, bool listens) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    inet_pton(AF_INET, "127.0.0.1", &address.sin_addr);
    int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listens) {
        assert_int_equal(bind(made, (struct sockaddr *)&address, sizeof address), 0);
        assert_int_equal(listen(made, 1), 0);
    } else {
        assert_int_equal(connect(made, (struct sockaddr *)&address, sizeof address), 0);
    }
    return made;
}

static void *follow_script(void *argument) {
    const scripted_server *server = argument;
    char heard[1024];
    int client = accept(server->listener, NULL, NULL);
    recv(client, heard, sizeof heard, 0);
    send(client, server->reply, strlen(server->reply), MSG_NOSIGNAL);
    while (server->ending == THEN_WAIT && recv(client, heard, sizeof heard, 0) > 0) {
    }
    while (server->ending == THEN_TRICKLE && send(client, "x", 1, MSG_NOSIGNAL) == 1) {
        usleep(2000);
    }
    struct linger abruptly = {.l_onoff = server->ending == THEN_RESET};
    setsockopt(client, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
    close(client);
    return NULL;
}

void scripted_server_start(scripted_server *server) {
    int port = test_free_port();
    snprintf(server->url, sizeof server->url, "memcached://127.0.0.1:%d", port);
    server->listener = open_socket(port, true);
    assert_int_equal(pthread_create(&server->thread, NULL, follow_script, server), 0);
}

void scripted_server_finish(scripted_server *server) {
    pthread_join(server->thread, NULL);
    close(server->listener);
}

const char *converse(int port, const char *command) {
    static char answer[1024];
    int connection = open_socket(port, false);
    send(connection, command, strlen(command), MSG_NOSIGNAL);
    ssize_t length = recv(connection, answer, sizeof answer - 1, 0);
    close(connection);
    assert_true(length > 0);
    answer[length] = '\0';
    return answer;
}
