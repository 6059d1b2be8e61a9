/* OpenSSL works on memory buffers here and never sees the socket, so deadlines and the absence of
 * SIGPIPE hold for TLS just as they do without it. Forks are deferred whenever a session is in
 * OpenSSL's hands, and allowed only while it waits for the socket. */
#include "net/tls.h"

#include "fork.h"
#include "net/socket.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#define RECORD_BYTES 16384

struct kw_redis_tls {
    SSL_CTX *context;
    char server_name[KW_HOST_SIZE];
};

struct kw_redis_tls_session {
    SSL *ssl;
    int fd;
    size_t sent; /* of what OpenSSL has put out */
};

/* Leaves the thread's error queue empty, since the program may use OpenSSL too. */
static kw_status fail_in_openssl(kw_status status, const char *what, const char *file,
                                 kw_error *error) {
    const unsigned long code = ERR_get_error();
    char text[128];
    const char *const reason = ERR_GET_LIB(code) == ERR_LIB_SYS
                                   ? strerror_r(ERR_GET_REASON(code), text, sizeof text)
                                   : ERR_reason_error_string(code);
    ERR_clear_error();
    return kw_fail(error, status, "%s%s: %s", what, file,
                   reason != NULL ? reason : "the session has ended");
}

/* Without this, OpenSSL would ask the terminal for an encrypted key's pass phrase. */
static int no_pass_phrase(char *buffer, int size, int writing, void *context) {
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

static kw_status load_identity(SSL_CTX *context, const kw_redis_options *options, kw_error *error) {
    const char *const certificate = options->tls_certificate_file;
    const char *const key = options->tls_key_file != NULL ? options->tls_key_file : certificate;
    if (certificate == NULL) {
        return key == NULL
                   ? KW_OK
                   : kw_fail(error, KW_ERR_INVALID, "tls_key_file needs tls_certificate_file");
    }
    SSL_CTX_set_default_passwd_cb(context, no_pass_phrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1) {
        return fail_in_openssl(KW_ERR_INVALID, "cannot use the certificate ", certificate, error);
    }
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1) {
        return fail_in_openssl(KW_ERR_INVALID, "cannot use the key in ", key, error);
    }
    return KW_OK;
}

/* OpenSSL decodes a certificate's extensions at their first use, and stores them in it. Handshakes
 * that run side by side would share that write, which ThreadSanitizer reports as a race. */
static void decode_extensions(X509_STORE *store) {
    const STACK_OF(X509_OBJECT) *const objects = X509_STORE_get0_objects(store);
    for (int i = 0; i < sk_X509_OBJECT_num(objects); i++) {
        X509 *const authority = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(objects, i));
        if (authority != NULL) { /* else a revocation list */
            (void)X509_get_extension_flags(authority);
        }
    }
    ERR_clear_error(); /* a faulty authority fails only the handshakes that need it */
}

static kw_status load_authorities(SSL_CTX *context, const char *file, kw_error *error) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    const int loaded = file != NULL ? SSL_CTX_load_verify_locations(context, file, NULL)
                                    : SSL_CTX_set_default_verify_paths(context);
    if (loaded != 1) {
        return fail_in_openssl(KW_ERR_INVALID, "cannot use the authorities in ",
                               file != NULL ? file : "the system's store", error);
    }
    decode_extensions(SSL_CTX_get_cert_store(context));
    return KW_OK;
}

static kw_status configure(kw_redis_tls *tls, const kw_redis_options *options, kw_error *error) {
    if (options->tls_server_name != NULL) {
        const kw_bytes name = kw_text(options->tls_server_name);
        if (name.length >= sizeof tls->server_name) {
            return kw_fail(error, KW_ERR_INVALID, "tls_server_name is longer than 255 bytes");
        }
        (void)kw_put(tls->server_name, name);
    }
    ERR_clear_error();
    tls->context = SSL_CTX_new(TLS_client_method());
    /* The system's configuration may have set a higher minimum, which then stands. */
    if (tls->context == NULL ||
        (SSL_CTX_get_min_proto_version(tls->context) < TLS1_2_VERSION &&
         SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION) != 1)) {
        return fail_in_openssl(KW_ERR_MEMORY, "cannot set up TLS", "", error);
    }
    SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION);
    const kw_status status = load_identity(tls->context, options, error);
    return status != KW_OK || options->tls_skip_verification
               ? status
               : load_authorities(tls->context, options->tls_ca_file, error);
}

kw_status kw_redis_tls_open(kw_redis_tls **tls, const kw_redis_options *options, kw_error *error) {
    *tls = calloc(1, sizeof **tls);
    if (*tls == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for TLS");
    }
    const kw_status status = configure(*tls, options, error);
    if (status != KW_OK) {
        kw_redis_tls_close(*tls);
        *tls = NULL;
    }
    return status;
}

void kw_redis_tls_close(kw_redis_tls *tls) {
    if (tls != NULL) {
        SSL_CTX_free(tls->context);
        free(tls);
    }
}

static kw_status flush(kw_redis_tls_session *session, kw_instant deadline, kw_error *error) {
    BIO *const outgoing = SSL_get_wbio(session->ssl);
    char *data = NULL;
    const long length = BIO_get_mem_data(outgoing, &data);
    if (length <= 0) {
        return KW_OK;
    }
    kw_redis_allow_forks();
    kw_bytes rest = {data + session->sent, (size_t)length - session->sent};
    const kw_status status = kw_redis_socket_send(session->fd, &rest, deadline, error);
    kw_redis_defer_forks();
    session->sent = (size_t)length - rest.length;
    if (status == KW_OK) {
        (void)BIO_reset(outgoing);
        session->sent = 0;
    }
    return status;
}

static kw_status fail_session(const kw_redis_tls_session *session, kw_error *error) {
    const long verdict = SSL_get_verify_result(session->ssl);
    if (verdict == X509_V_OK || SSL_get_verify_mode(session->ssl) == SSL_VERIFY_NONE) {
        return fail_in_openssl(KW_ERR_IO, "TLS failed", "", error);
    }
    ERR_clear_error();
    return kw_fail(error, KW_ERR_IO, "its TLS certificate is not accepted: %s",
                   X509_verify_cert_error_string(verdict));
}

/* After an OpenSSL call that did not finish: does the I/O that lets it go on, if any can. */
static kw_status pump(kw_redis_tls_session *session, int result, kw_instant deadline,
                      kw_error *error) {
    if (SSL_get_error(session->ssl, result) != SSL_ERROR_WANT_READ) {
        return fail_session(session, error);
    }
    char buffer[RECORD_BYTES];
    size_t length = 0;
    kw_status status = flush(session, deadline, error);
    if (status == KW_OK) {
        kw_redis_allow_forks();
        status =
            kw_redis_socket_receive(session->fd, buffer, sizeof buffer, &length, deadline, error);
        kw_redis_defer_forks();
    }
    if (status == KW_OK && BIO_write(SSL_get_rbio(session->ssl), buffer, (int)length) <= 0) {
        return fail_in_openssl(KW_ERR_MEMORY, "TLS failed", "", error);
    }
    return status;
}

static bool expect_name(SSL *ssl, const char *name) {
    struct in6_addr ip;
    if (inet_pton(AF_INET, name, &ip) == 1 || inet_pton(AF_INET6, name, &ip) == 1) {
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1;
    }
    char indicated[KW_HOST_SIZE]; /* OpenSSL's macro takes no const */
    *kw_put(indicated, kw_text(name)) = '\0';
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(ssl, name) == 1 && SSL_set_tlsext_host_name(ssl, indicated) == 1;
}

static bool prepare(kw_redis_tls_session *session, const kw_redis_tls *tls, const char *host) {
    SSL *const ssl = session->ssl = SSL_new(tls->context);
    if (ssl == NULL) {
        return false;
    }
    SSL_set0_rbio(ssl, BIO_new(BIO_s_mem()));
    SSL_set0_wbio(ssl, BIO_new(BIO_s_mem()));
    return SSL_get_rbio(ssl) != NULL && SSL_get_wbio(ssl) != NULL &&
           expect_name(ssl, tls->server_name[0] != '\0' ? tls->server_name : host);
}

kw_status kw_redis_tls_begin(kw_redis_tls_session **session, const kw_redis_tls *tls, int fd,
                             const char *host, kw_instant deadline, kw_error *error) {
    *session = calloc(1, sizeof **session);
    if (*session == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for TLS");
    }
    (*session)->fd = fd;
    kw_redis_defer_forks();
    ERR_clear_error();
    kw_status status = prepare(*session, tls, host)
                           ? KW_OK
                           : fail_in_openssl(KW_ERR_MEMORY, "cannot set up TLS", "", error);
    /* The handshake's last message leaves with the first command. */
    for (int result = 0; status == KW_OK && (result = SSL_connect((*session)->ssl)) != 1;) {
        status = pump(*session, result, deadline, error);
    }
    kw_redis_allow_forks();
    return status == KW_OK ? KW_OK
                           : kw_fail(error, status, "in the TLS handshake: %s", error->message);
}

void kw_redis_tls_end(kw_redis_tls_session *session) {
    if (session != NULL) {
        kw_redis_defer_forks();
        SSL_free(session->ssl);
        kw_redis_allow_forks();
        free(session);
    }
}

kw_status kw_redis_tls_send(kw_redis_tls_session *session, kw_bytes *rest, kw_instant deadline,
                            kw_error *error) {
    kw_redis_defer_forks();
    ERR_clear_error();
    kw_status status = KW_OK;
    while (status == KW_OK && rest->length > 0) {
        kw_bytes record = {NULL, 0};
        (void)kw_take_bytes(rest, rest->length < RECORD_BYTES ? rest->length : RECORD_BYTES,
                            &record);
        status = SSL_write(session->ssl, record.data, (int)record.length) > 0
                     ? flush(session, deadline, error)
                     : fail_session(session, error);
    }
    kw_redis_allow_forks();
    return status;
}

kw_status kw_redis_tls_receive(kw_redis_tls_session *session, void *buffer, size_t size,
                               size_t *received, kw_instant deadline, kw_error *error) {
    kw_redis_defer_forks();
    ERR_clear_error();
    kw_status status = KW_OK;
    while (status == KW_OK && SSL_read_ex(session->ssl, buffer, size, received) != 1) {
        status = pump(session, 0, deadline, error);
    }
    kw_redis_allow_forks();
    return status;
}
