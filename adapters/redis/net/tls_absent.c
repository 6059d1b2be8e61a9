/* A build without OpenSSL. Opening fails, so nothing reaches the other calls. */
#include "net/tls.h"

static kw_status refuse(kw_error *error) {
    return kw_fail(error, KW_ERR_UNSUPPORTED,
                   "the Redis URL asks for TLS, and keyweir was built without OpenSSL");
}

kw_status kw_redis_tls_open(kw_redis_tls **tls, const kw_redis_options *options, kw_error *error) {
    (void)options;
    *tls = NULL;
    return refuse(error);
}

void kw_redis_tls_close(kw_redis_tls *tls) {
    (void)tls;
}

kw_status kw_redis_tls_begin(kw_redis_tls_session **session, const kw_redis_tls *tls, int fd,
                             const char *host, kw_instant deadline, kw_error *error) {
    (void)session, (void)tls, (void)fd, (void)host, (void)deadline;
    return refuse(error);
}

void kw_redis_tls_end(kw_redis_tls_session *session) {
    (void)session;
}

kw_status kw_redis_tls_send(kw_redis_tls_session *session, kw_bytes *rest, kw_instant deadline,
                            kw_error *error) {
    (void)session, (void)rest, (void)deadline;
    return refuse(error);
}

kw_status kw_redis_tls_receive(kw_redis_tls_session *session, void *buffer, size_t size,
                               size_t *received, kw_instant deadline, kw_error *error) {
    (void)session, (void)buffer, (void)size, (void)received, (void)deadline;
    return refuse(error);
}
