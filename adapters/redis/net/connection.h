/* One connection that speaks Redis's protocol, for one thread at a time. After any failure its
 * replies no longer match its commands, so it must be closed. */
#ifndef KW_REDIS_CONNECTION_H
#define KW_REDIS_CONNECTION_H

#include "net/resolver.h"
#include "net/tls.h"
#include "reply.h"

typedef struct kw_redis_connection {
    int fd;
    kw_redis_tls_session *tls;
    redisReader *reader;
    size_t bytes_read; /* since it last rested */
    char *output;
    size_t output_length;
    size_t output_capacity;
    bool out_of_memory; /* a command could not be queued */
    bool rested;        /* it has lain idle, so the server may have dropped it meanwhile */
} kw_redis_connection;

/* `tls` is NULL for plain text. `error` is required. */
kw_status kw_redis_connection_open(kw_redis_connection **connection, kw_redis_resolver *resolver,
                                   const kw_redis_tls *tls, kw_instant deadline, kw_error *error);
void kw_redis_connection_close(kw_redis_connection *connection);

/* If this runs out of memory, the flush fails and sends nothing. */
void kw_redis_connection_queue(kw_redis_connection *connection, const kw_bytes *words,
                               size_t count);
kw_status kw_redis_connection_flush(kw_redis_connection *connection, kw_instant deadline,
                                    kw_error *error);

/* The next reply, for the caller to free. NULL on failure. */
kw_status kw_redis_connection_read(kw_redis_connection *connection, kw_instant deadline,
                                   redisReply **reply, kw_error *error);

/* Readies it to lie idle, once every reply has been read. */
void kw_redis_connection_rest(kw_redis_connection *connection);

#endif
