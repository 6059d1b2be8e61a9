/* Redis as a cache, and a Redis stream as a feed. Needs Redis 6.2 or later, and no module. */
#ifndef KEYWEIR_REDIS_H
#define KEYWEIR_REDIS_H

#include <keyweir/keyweir.h>

KW_BEGIN_DECLS

typedef struct kw_redis_options {
    size_t size;
    /* One of these, where LOGIN is `user:password@`, `:password@` or nothing:
     *   redis://LOGIN host[:port][/database]
     *   redis+unix://LOGIN /path[?db=database]
     *   redis+cluster://LOGIN host[:port],host[:port]...
     *   redis+sentinel://LOGIN host[:port],host[:port].../name[/database]
     * For TLS: rediss://, rediss+cluster:// or rediss+sentinel://. At most 32 hosts. `valkey`
     * may stand for `redis` in each. */
    const char *url;
    uint32_t max_connections;   /* to each server: 16 */
    uint32_t max_idle;          /* connections kept open while unused: max_connections */
    kw_duration max_wait;       /* for a free connection: until the deadline */
    const char *stream;         /* the feed's key; required for a feed */
    uint32_t max_stream_length; /* entries, each with up to 16 of one call's keys: 100,000 */

    /* The login at the sentinels: none. The URL's login is for the servers that they watch. */
    const char *sentinel_user;
    const char *sentinel_password;

    /* Refused unless the URL asks for TLS. Files are in PEM, and are read at open. */
    const char *tls_ca_file;          /* whom to trust: the system's authorities */
    const char *tls_certificate_file; /* the client's certificate and its chain: none */
    const char *tls_key_file;         /* its key, not encrypted: in tls_certificate_file */
    const char *tls_server_name;      /* what certificates must name: each server's host */
    bool tls_skip_verification;       /* accept any certificate, and so any impostor */
} kw_redis_options;

#define KW_REDIS_OPTIONS_INIT KW_INIT(kw_redis_options)

/* Both connect on first use, so a server that is down does not fail them. Closing one waits for a
 * lookup of a host name, if one is under way. A forked child may go on using or close either: it
 * makes connections of its own, and leaves the parent's alone. */
KW_API kw_status kw_redis_cache_open(kw_cache **cache, const kw_redis_options *options,
                                     kw_error *error);
KW_API kw_status kw_redis_feed_open(kw_feed **feed, const kw_redis_options *options,
                                    kw_error *error);

KW_END_DECLS

#endif
