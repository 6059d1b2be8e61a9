/* A stream socket whose every call ends by a deadline, whatever signals arrive, and never raises
 * SIGPIPE. hiredis's own sockets promise neither. */
#ifndef KW_REDIS_SOCKET_H
#define KW_REDIS_SOCKET_H

#include "net/resolver.h"

/* Tries each endpoint in turn. `fd` is -1 on failure. */
kw_status kw_redis_socket_connect(int *fd, const kw_redis_endpoints *endpoints, kw_instant deadline,
                                  kw_error *error);

/* Moves `rest` past what was sent. What the kernel takes at once goes even after the deadline. */
kw_status kw_redis_socket_send(int fd, kw_bytes *rest, kw_instant deadline, kw_error *error);

/* Receives at least one byte. What has already arrived is returned even after the deadline. */
kw_status kw_redis_socket_receive(int fd, void *buffer, size_t size, size_t *received,
                                  kw_instant deadline, kw_error *error);

/* False if the peer has closed the connection, or has sent something. */
bool kw_redis_socket_is_quiet(int fd);

#endif
