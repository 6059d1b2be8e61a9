#include "node.h"

#include <stdlib.h>

static kw_status round_trip(kw_redis_connection *connection, const kw_bytes *words, size_t count,
                            kw_instant deadline, redisReply **reply, kw_error *error) {
    *reply = NULL;
    kw_redis_connection_queue(connection, words, count);
    const kw_status status = kw_redis_connection_flush(connection, deadline, error);
    return status != KW_OK ? status : kw_redis_connection_read(connection, deadline, reply, error);
}

static kw_status describe_refusal(kw_bytes command, const redisReply *reply, kw_error *error) {
    return kw_fail(error, KW_ERR_IO, "%.*s failed: %s%s", (int)command.length,
                   (const char *)command.data,
                   reply->type == REDIS_REPLY_ERROR ? reply->str : "unexpected reply",
                   kw_reply_is_error(reply, "MOVED ") ? " (a cluster needs redis+cluster://)" : "");
}

/* Some errors quote the command's arguments, so only words that are known here are passed on. */
static const char *explain_refused_login(const redisReply *reply) {
    static const struct {
        const char *prefix;
        const char *meaning;
    } known[] = {
        {"WRONGPASS", "WRONGPASS: the user or the password is wrong"},
        {"ERR AUTH", "the server has no password set"},
        {"ERR max number of clients", "the server has too many clients"},
        {"DENIED", "the server is in protected mode"},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (kw_reply_is_error(reply, known[i].prefix)) {
            return known[i].meaning;
        }
    }
    return "the server refused the login";
}

static kw_status log_in(kw_redis_connection *connection, const kw_redis_login *login,
                        kw_instant deadline, kw_error *error) {
    kw_bytes words[3] = {kw_text("AUTH")};
    size_t count = 1;
    if (login->user[0] != '\0') {
        words[count++] = kw_text(login->user);
    }
    words[count++] = kw_text(login->password);
    redisReply *reply = NULL;
    kw_status status = round_trip(connection, words, count, deadline, &reply, error);
    if (status == KW_OK && reply->type != REDIS_REPLY_STATUS) {
        status = kw_fail(error, KW_ERR_IO, "AUTH failed: %s", explain_refused_login(reply));
    }
    freeReplyObject(reply);
    return status;
}

static kw_status select_database(kw_redis_connection *connection, uint32_t database,
                                 kw_instant deadline, kw_error *error) {
    char digits[KW_DECIMAL_BYTES];
    const kw_bytes words[] = {kw_text("SELECT"), kw_decimal_unsigned(database, digits)};
    redisReply *reply = NULL;
    kw_status status = round_trip(connection, words, 2, deadline, &reply, error);
    if (status == KW_OK && reply->type != REDIS_REPLY_STATUS) {
        status = describe_refusal(words[0], reply, error);
    }
    freeReplyObject(reply);
    return status;
}

static kw_status check_primary(kw_redis_connection *connection, kw_instant deadline,
                               kw_error *error) {
    const kw_bytes role = kw_text("ROLE");
    redisReply *reply = NULL;
    kw_status status = round_trip(connection, &role, 1, deadline, &reply, error);
    if (status == KW_OK && !kw_reply_is_array(reply, 1)) {
        status = describe_refusal(role, reply, error);
    } else if (status == KW_OK) {
        kw_bytes name = kw_reply_bytes(reply->element[0]);
        if (!kw_take_prefix(&name, "master")) {
            status = kw_fail(error, KW_ERR_IO, "it is not the primary");
        }
    }
    freeReplyObject(reply);
    return status;
}

static kw_status greet(kw_redis_connection *connection, const kw_redis_access *access,
                       kw_instant deadline, kw_error *error) {
    const kw_redis_login *const login = access->login;
    kw_status status = KW_OK;
    if (login->user[0] != '\0' || login->password[0] != '\0') {
        status = log_in(connection, login, deadline, error);
    }
    if (status == KW_OK && login->database != 0) {
        status = select_database(connection, login->database, deadline, error);
    }
    if (status == KW_OK && access->must_be_primary) {
        status = check_primary(connection, deadline, error);
    }
    return status;
}

static kw_status connect_node(void *context, kw_instant deadline, void **opened, kw_error *error) {
    kw_redis_node *const node = context;
    kw_redis_connection *connection = NULL;
    kw_status status =
        kw_redis_connection_open(&connection, &node->resolver, node->access->tls, deadline, error);
    if (status != KW_OK) {
        return kw_redis_node_blame(node, status, error);
    }
    status = greet(connection, node->access, deadline, error);
    if (status != KW_OK) {
        kw_redis_connection_close(connection);
        return kw_redis_node_blame(node, status, error);
    }
    *opened = connection;
    return KW_OK;
}

static void disconnect_node(void *context, void *connection) {
    (void)context;
    kw_redis_connection_close(connection);
}

kw_status kw_redis_node_open(kw_redis_node **node, const kw_address *address,
                             const kw_redis_access *access, kw_error *error) {
    *node = NULL;
    kw_redis_node *const opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a Redis server's record");
    }
    opened->address = *address;
    opened->access = access;
    kw_redis_resolver_init(&opened->resolver, &opened->address);

    kw_pool_settings settings = access->limits;
    settings.name = "Redis";
    settings.context = opened;
    settings.connect = connect_node;
    settings.disconnect = disconnect_node;
    const kw_status status = kw_pool_open(&opened->pool, &settings, error);
    if (status == KW_OK) {
        *node = opened;
    } else {
        kw_redis_node_close(opened);
    }
    return status;
}

void kw_redis_node_close(kw_redis_node *node) {
    kw_pool_close(node->pool);
    free(node);
}

kw_status kw_redis_node_blame(const kw_redis_node *node, kw_status status, kw_error *error) {
    const kw_address *const at = &node->address;
    if (at->port == 0) {
        return kw_fail(error, status, "Redis at %s: %s", at->host, error->message);
    }
    return kw_fail(error, status,
                   strchr(at->host, ':') != NULL ? "Redis at [%s]:%u: %s" : "Redis at %s:%u: %s",
                   at->host, at->port, error->message);
}

kw_status kw_redis_node_refuse(const kw_redis_node *node, kw_bytes command, const redisReply *reply,
                               kw_error *error) {
    return kw_redis_node_blame(node, describe_refusal(command, reply, error), error);
}

kw_status kw_redis_node_take(kw_redis_node *node, kw_instant deadline,
                             kw_redis_connection **connection, kw_error *error) {
    void *taken = NULL;
    const kw_status status = kw_pool_take(node->pool, deadline, &taken, error);
    *connection = taken;
    return status;
}

bool kw_redis_node_give(kw_redis_node *node, kw_redis_connection *connection, kw_status status) {
    const bool died_idle = status == KW_ERR_IO && connection->rested && connection->bytes_read == 0;
    if (status == KW_OK) {
        kw_redis_connection_rest(connection);
    }
    kw_pool_give(node->pool, connection, status == KW_OK);
    if (died_idle) { /* the others have been idle for longer still */
        kw_pool_drop_idle(node->pool);
    }
    return died_idle;
}

kw_status kw_redis_node_ask(kw_redis_node *node, const kw_bytes *words, size_t count,
                            kw_instant deadline, redisReply **reply, kw_error *error) {
    *reply = NULL;
    for (bool retried = false;; retried = true) {
        kw_redis_connection *connection = NULL;
        kw_status status = kw_redis_node_take(node, deadline, &connection, error);
        if (status != KW_OK) {
            return status;
        }
        status = round_trip(connection, words, count, deadline, reply, error);
        if (!kw_redis_node_give(node, connection, status) || retried) {
            return status == KW_OK ? KW_OK : kw_redis_node_blame(node, status, error);
        }
    }
}
