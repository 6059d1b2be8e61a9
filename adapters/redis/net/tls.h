/* TLS over a socket. tls.c does it with OpenSSL; a build without that has tls_absent.c. */
#ifndef KW_REDIS_TLS_H
#define KW_REDIS_TLS_H

#include <keyweir/redis.h>

/* Certificates and settings, shared by all connections. Thread-safe. */
typedef struct kw_redis_tls kw_redis_tls;
/* One connection's state. */
typedef struct kw_redis_tls_session kw_redis_tls_session;

kw_status kw_redis_tls_open(kw_redis_tls **tls, const kw_redis_options *options, kw_error *error);
void kw_redis_tls_close(kw_redis_tls *tls); /* takes NULL */

/* Shakes hands with `host`. The socket stays the caller's. End the session even on failure.
 * `error` is required. */
kw_status kw_redis_tls_begin(kw_redis_tls_session **session, const kw_redis_tls *tls, int fd,
                             const char *host, kw_instant deadline, kw_error *error);
void kw_redis_tls_end(kw_redis_tls_session *session); /* does no I/O; takes NULL */

/* As their namesakes in socket.h. */
kw_status kw_redis_tls_send(kw_redis_tls_session *session, kw_bytes *rest, kw_instant deadline,
                            kw_error *error);
kw_status kw_redis_tls_receive(kw_redis_tls_session *session, void *buffer, size_t size,
                               size_t *received, kw_instant deadline, kw_error *error);

#endif
