#include "net/socket.h"

#include "common/wait.h"
#include "net/deadline.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/time.h>
#include <unistd.h>

/* A prompt reply is awaited in recv itself, which saves a poll on every round trip. The kernel
 * rounds that wait up to its ticks, so it is used only while the deadline is well beyond it. */
#define BLOCKING_RECEIVE_MICROSECONDS 10000
#define BLOCKING_RECEIVE_MARGIN KW_MILLISECONDS(40)

/* Keeps idle connections alive in firewalls, and finds those whose peer has vanished. */
#define KEEPALIVE_IDLE_SECONDS 15
#define KEEPALIVE_INTERVAL_SECONDS 5
#define KEEPALIVE_PROBES 3

static kw_status fail_with(int cause, const char *action, kw_error *error) {
    char text[128];
    return kw_fail(error, KW_ERR_IO, "cannot %s: %s", action, strerror_r(cause, text, sizeof text));
}

static kw_status await(int fd, short events, kw_instant deadline, const char *what,
                       kw_error *error) {
    return kw_wait_ready(fd, events, deadline) != 0
               ? KW_OK
               : kw_fail(error, KW_ERR_TIMEOUT, "timed out %s", what);
}

static void set_option(int fd, int level, int name, int value) {
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

static kw_status tune(int fd, bool is_tcp, kw_error *error) {
    if (is_tcp) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    }
    const struct timeval wait = {.tv_usec = BLOCKING_RECEIVE_MICROSECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) != 0 ||
        fcntl(fd, F_SETFL, 0) != 0) {
        return fail_with(errno, "set up the socket", error);
    }
    return KW_OK;
}

static kw_status establish(int fd, const struct sockaddr *address, socklen_t length,
                           kw_instant deadline, kw_error *error) {
    int cause = connect(fd, address, length) == 0 ? 0 : errno;
    if (cause == EINPROGRESS) {
        const kw_status status = await(fd, POLLOUT, deadline, "connecting", error);
        if (status != KW_OK) {
            return status;
        }
        socklen_t size = sizeof cause;
        (void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    }
    return cause != 0 ? fail_with(cause, "connect", error)
                      : tune(fd, address->sa_family != AF_UNIX, error);
}

kw_status kw_redis_socket_connect(int *fd, const kw_redis_endpoints *endpoints, kw_instant deadline,
                                  kw_error *error) {
    kw_status status = KW_ERR_IO;
    for (size_t i = 0; i < endpoints->count; i++) {
        const struct sockaddr *const address = (const struct sockaddr *)&endpoints->list[i].address;
        *fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (*fd < 0) {
            status = fail_with(errno, "open a socket", error);
            continue;
        }
        const kw_instant until = i + 1 < endpoints->count ? kw_redis_part_of(deadline) : deadline;
        status = establish(*fd, address, endpoints->list[i].length, until, error);
        if (status == KW_OK) {
            return KW_OK;
        }
        close(*fd);
    }
    *fd = -1;
    return status;
}

kw_status kw_redis_socket_send(int fd, kw_bytes *rest, kw_instant deadline, kw_error *error) {
    kw_status status = KW_OK;
    while (status == KW_OK && rest->length > 0) {
        const ssize_t sent = send(fd, rest->data, rest->length, MSG_NOSIGNAL | MSG_DONTWAIT);
        kw_bytes done;
        if (sent >= 0) {
            (void)kw_take_bytes(rest, (size_t)sent, &done);
        } else if (errno == EAGAIN || errno == EINTR) {
            status = await(fd, POLLOUT, deadline, "sending", error);
        } else {
            status = fail_with(errno, "send", error);
        }
    }
    return status;
}

kw_status kw_redis_socket_receive(int fd, void *buffer, size_t size, size_t *received,
                                  kw_instant deadline, kw_error *error) {
    int flags = deadline > kw_now() + BLOCKING_RECEIVE_MARGIN ? 0 : MSG_DONTWAIT;
    kw_status status = KW_OK;
    for (; status == KW_OK; flags = MSG_DONTWAIT) {
        const ssize_t length = recv(fd, buffer, size, flags);
        if (length > 0) {
            *received = (size_t)length;
            break;
        }
        if (length == 0) {
            status = kw_fail(error, KW_ERR_IO, "the server closed the connection");
        } else if (errno == EAGAIN || errno == EINTR) {
            status = await(fd, POLLIN, deadline, "waiting for a reply", error);
        } else {
            status = fail_with(errno, "receive", error);
        }
    }
    return status;
}

bool kw_redis_socket_is_quiet(int fd) {
    char byte = 0;
    return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}
