#include "net/connection.h"

#include "net/socket.h"

#include <stdlib.h>
#include <unistd.h>

#define RECEIVE_BYTES 16384
/* An idle connection gives back a buffer that grew past this. */
#define KEPT_BUFFER_BYTES ((size_t)256 * 1024)
/* A type byte, a length, and the line ends after the length and after the word. */
#define FRAME_BYTES (1 + KW_DECIMAL_BYTES + 4)

static kw_status fail_for_memory(kw_error *error) {
    return kw_fail(error, KW_ERR_MEMORY, "out of memory");
}

kw_status kw_redis_connection_open(kw_redis_connection **connection, kw_redis_resolver *resolver,
                                   const kw_redis_tls *tls, kw_instant deadline, kw_error *error) {
    *connection = NULL;
    kw_redis_connection *const opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return fail_for_memory(error);
    }
    opened->fd = -1;
    opened->made_at = kw_now();
    kw_redis_endpoints endpoints;
    kw_status status = kw_redis_resolve(resolver, &endpoints, error);
    if (status == KW_OK) {
        status = kw_redis_socket_connect(&opened->fd, &endpoints, deadline, error);
    }
    if (status == KW_OK && tls != NULL) {
        status = kw_redis_tls_begin(&opened->tls, tls, opened->fd, resolver->address->host,
                                    deadline, error);
    }
    if (status == KW_OK) {
        *connection = opened;
    } else {
        kw_redis_connection_close(opened);
    }
    return status;
}

static void drop_reader(kw_redis_connection *connection) {
    if (connection->reader != NULL) {
        redisReaderFree(connection->reader);
        connection->reader = NULL;
    }
}

void kw_redis_connection_close(kw_redis_connection *connection) {
    kw_redis_tls_end(connection->tls);
    if (connection->fd >= 0) {
        close(connection->fd);
    }
    drop_reader(connection);
    free(connection->output);
    free(connection);
}

static bool reserve(kw_redis_connection *connection, size_t more) {
    const size_t needed = connection->output_length + more;
    if (needed <= connection->output_capacity) {
        return true;
    }
    const size_t doubled = connection->output_capacity * 2;
    const size_t capacity = needed > doubled ? needed : doubled;
    char *const grown = realloc(connection->output, capacity);
    if (grown != NULL) {
        connection->output = grown;
        connection->output_capacity = capacity;
    }
    connection->out_of_memory = connection->out_of_memory || grown == NULL;
    return grown != NULL;
}

static char *put_header(char *to, char type, size_t number) {
    char digits[KW_DECIMAL_BYTES];
    *to++ = type;
    return kw_put(kw_put(to, kw_decimal_unsigned(number, digits)), kw_text("\r\n"));
}

size_t kw_redis_frame_room(const kw_bytes *words, size_t count) {
    size_t room = FRAME_BYTES;
    for (size_t i = 0; i < count; i++) {
        room += FRAME_BYTES + words[i].length;
    }
    return room;
}

/* hiredis would allocate each command apart. */
size_t kw_redis_frame(char *to, const kw_bytes *words, size_t count) {
    char *end = put_header(to, '*', count);
    for (size_t i = 0; i < count; i++) {
        end = kw_put(kw_put(put_header(end, '$', words[i].length), words[i]), kw_text("\r\n"));
    }
    return (size_t)(end - to);
}

void kw_redis_connection_queue(kw_redis_connection *connection, const kw_bytes *words,
                               size_t count) {
    if (reserve(connection, kw_redis_frame_room(words, count))) {
        connection->output_length +=
            kw_redis_frame(connection->output + connection->output_length, words, count);
    }
}

void kw_redis_connection_queue_framed(kw_redis_connection *connection, kw_bytes commands) {
    if (reserve(connection, commands.length)) {
        (void)kw_put(connection->output + connection->output_length, commands);
        connection->output_length += commands.length;
    }
}

kw_status kw_redis_connection_flush(kw_redis_connection *connection, kw_instant deadline,
                                    kw_error *error) {
    if (connection->out_of_memory) {
        return fail_for_memory(error);
    }
    kw_bytes rest = {connection->output + connection->output_sent,
                     connection->output_length - connection->output_sent};
    const kw_status status = connection->tls != NULL
                                 ? kw_redis_tls_send(connection->tls, &rest, deadline, error)
                                 : kw_redis_socket_send(connection->fd, &rest, deadline, error);
    connection->output_sent = connection->output_length - rest.length;
    if (status == KW_OK) {
        connection->output_length = connection->output_sent = 0;
    }
    return status;
}

static kw_status feed_reader(kw_redis_connection *connection, kw_instant deadline,
                             kw_error *error) {
    /* One read past the deadline collects a reply that was kept waiting by another server's. */
    if (connection->bytes_read > 0 && kw_now() >= deadline) {
        return kw_fail(error, KW_ERR_TIMEOUT, "timed out reading a reply");
    }
    char buffer[RECEIVE_BYTES];
    size_t length = 0;
    const kw_status status =
        connection->tls != NULL
            ? kw_redis_tls_receive(connection->tls, buffer, sizeof buffer, &length, deadline, error)
            : kw_redis_socket_receive(connection->fd, buffer, sizeof buffer, &length, deadline,
                                      error);
    if (status != KW_OK) {
        return status;
    }
    connection->bytes_read += length;
    return redisReaderFeed(connection->reader, buffer, length) == REDIS_OK ? KW_OK
                                                                           : fail_for_memory(error);
}

kw_status kw_redis_connection_read(kw_redis_connection *connection, kw_instant deadline,
                                   redisReply **reply, kw_error *error) {
    *reply = NULL;
    if (connection->reader == NULL) {
        connection->reader = redisReaderCreate();
        if (connection->reader == NULL) {
            return fail_for_memory(error);
        }
        /* hiredis 0.14 aborts if memory runs out while it shrinks its buffer. */
        connection->reader->maxbuf = 0;
    }
    kw_status status = connection->output_length > 0
                           ? kw_redis_connection_flush(connection, deadline, error)
                           : KW_OK;
    while (status == KW_OK) {
        void *parsed = NULL;
        if (redisReaderGetReply(connection->reader, &parsed) != REDIS_OK) {
            return connection->reader->err == REDIS_ERR_OOM
                       ? fail_for_memory(error)
                       : kw_fail(error, KW_ERR_IO, "the server does not speak Redis's protocol: %s",
                                 connection->reader->errstr);
        }
        if (parsed != NULL) {
            *reply = parsed;
            break;
        }
        status = feed_reader(connection, deadline, error);
    }
    return status;
}

void kw_redis_connection_rest(kw_redis_connection *connection) {
    if (connection->output_capacity > KEPT_BUFFER_BYTES) {
        free(connection->output);
        connection->output = NULL;
        connection->output_capacity = 0;
    }
    if (connection->bytes_read > KEPT_BUFFER_BYTES) {
        drop_reader(connection);
    }
    connection->bytes_read = 0;
    connection->rested = true;
}
