#include "http.h"

#include "routes.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 4096,
    IDLE_SECONDS = 60,
    MAX_HEADER_BYTES = 64 << 10,
    MAX_BODY_BYTES = 1 << 20,
    /* A client that is still sending would miss an early 413, so this much is read and dropped. */
    MAX_DROPPED_BYTES = 16 << 20,
};

/* A request's body so far. The text is dropped once it is too long. */
typedef struct upload {
    char *text;
    size_t length;
    size_t capacity;
} upload;

/* Stands for the body until some of it arrives, so that a GET allocates none. Never written. */
static upload no_upload;

static int listen_on(const struct addrinfo *address) {
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 &&
        (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
         bind(listener, address->ai_addr, address->ai_addrlen) || listen(listener, SOMAXCONN))) {
        int cause = errno;
        close(listener);
        errno = cause;
        return -1;
    }
    return listener;
}

static void describe_address(http_server *server) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char host[128] = "";
    char port[8] = "";
    getsockname(server->socket, (struct sockaddr *)&address, &length);
    getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->url, sizeof server->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s",
             host, port);
    server->on_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
}

kw_status http_listen(http_server *server, const char *host, uint16_t port, kw_error *error) {
    *server = (http_server){.socket = -1};
    char port_text[8];
    snprintf(port_text, sizeof port_text, "%d", port);
    struct addrinfo *addresses;
    int code =
        getaddrinfo(host, port_text, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code != 0) {
        return kw_fail(error, KW_ERR_IO, "--listen: %s: %s", host, gai_strerror(code));
    }
    for (const struct addrinfo *next = addresses; next; next = next->ai_next) {
        server->socket = listen_on(next);
        if (server->socket >= 0 || errno == EADDRINUSE) {
            break;
        }
    }
    int cause = errno;
    freeaddrinfo(addresses);
    if (server->socket < 0) {
        return kw_fail(error, KW_ERR_IO, "cannot listen on %s:%d: %s", host, port, strerror(cause));
    }
    describe_address(server);
    return KW_OK;
}

static bool upload_append(upload **body, const char *data, size_t length) {
    upload *self = *body == &no_upload ? calloc(1, sizeof *self) : *body;
    if (!self) {
        return false;
    }
    *body = self;
    size_t start = self->length;
    self->length += length;
    if (self->length > MAX_BODY_BYTES) {
        return self->length <= MAX_DROPPED_BYTES;
    }
    if (self->length > self->capacity) {
        char *grown = realloc(self->text, 2 * self->length);
        if (!grown) {
            return false;
        }
        self->text = grown;
        self->capacity = 2 * self->length;
    }
    memcpy(self->text + start, data, length);
    return true;
}

static handled refuse_large_body(const request *incoming) {
    return reply_error(incoming, MHD_HTTP_CONTENT_TOO_LARGE, "the body is larger than 1 MiB");
}

/* A reply from here, before the body, makes libmicrohttpd close the connection. */
static handled on_headers(http_server *server, const request *incoming) {
    server->open_requests++; /* before `stopping` is read: http_stop does the reverse */
    if (server->stopping) {
        return reply_error(incoming, MHD_HTTP_SERVICE_UNAVAILABLE, "the service is stopping");
    }
    const char *declared = request_header(incoming, "Content-Length");
    if (declared && strtoull(declared, NULL, 10) >
                        (request_header(incoming, "Expect") ? MAX_BODY_BYTES : MAX_DROPPED_BYTES)) {
        return refuse_large_body(incoming);
    }
    return MHD_YES;
}

/* Called for the headers, for each piece of the body, and once more at the end. */
static handled on_request(void *context, struct MHD_Connection *connection, const char *path,
                          const char *method, const char *version, const char *data,
                          size_t *data_length, void **state) {
    (void)version;
    http_server *server = context;
    request incoming = {server->service, connection, .on_loopback = server->on_loopback};
    upload *body = *state;
    if (!body) {
        *state = &no_upload;
        return on_headers(server, &incoming);
    }
    if (*data_length > 0) {
        bool accepted = upload_append(&body, data, *data_length);
        *state = body;
        *data_length = 0;
        return accepted ? MHD_YES : MHD_NO;
    }
    if (body->length > MAX_BODY_BYTES) {
        return refuse_large_body(&incoming);
    }
    incoming.body = (kw_bytes){body->text, body->length};
    server->routed_requests++;
    handled result = route_request(&incoming, method, path);
    server->routed_requests--;
    return result;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason) {
    (void)connection, (void)reason;
    http_server *server = context;
    upload *body = *state;
    if (body && body != &no_upload) {
        free(body->text);
        free(body);
    }
    if (body) {
        server->open_requests--;
    }
    *state = NULL;
}

/* libmicrohttpd would hand over a decoded path as a C string, which ends at the first %00. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

static void allow_many_files(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

kw_status http_start(http_server *server, service *products, kw_error *error) {
    allow_many_files();
    server->service = products;
    /* With a thread for each connection, one that waits for the database holds up no other, and
     * the guard's load limit is the only queue. */
    // clang-format off
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, server->socket,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEADER_BYTES,
        MHD_OPTION_END);
    // clang-format on
    return server->daemon ? KW_OK : kw_fail(error, KW_ERR_IO, "cannot start the HTTP server");
}

static bool wait_for_zero(const atomic_int *count, kw_duration patience) {
    for (kw_instant give_up = kw_now() + patience; *count > 0 && kw_now() < give_up;) {
        nanosleep(&(struct timespec){.tv_nsec = KW_MILLISECONDS(2)}, NULL);
    }
    return *count == 0;
}

bool http_stop(http_server *server) {
    server->stopping = true;
    /* A slow client gets less patience than the service's own work, such as a write that settles.
     */
    const kw_duration for_clients = KW_SECONDS(2);
    const kw_duration for_work = KW_SECONDS(8) + server->service->flags->guard.max_lag;
    if (!wait_for_zero(&server->open_requests, for_clients) && server->routed_requests > 0) {
        if (!wait_for_zero(&server->routed_requests, for_work)) {
            return false;
        }
        wait_for_zero(&server->open_requests, for_clients);
    }
    MHD_stop_daemon(server->daemon);
    return true;
}
