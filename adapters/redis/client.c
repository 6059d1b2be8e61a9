/* A batch runs in rounds. Each round sends every pending command to its server, then reads all the
 * replies. A command stays pending only if another round is both safe and likely to help. */
#include "client.h"

#include "common/sync.h"
#include "net/socket.h"
#include "topology.h"

#include <stdlib.h>

/* Enough for a dead connection, a MOVED and an ASK in a row. Later rounds wait, for a second or so
 * in all, since they are for a cluster that is changing. */
#define PROMPT_ROUNDS 4
#define MAX_ROUNDS 24
#define PAUSE_STEP KW_MILLISECONDS(5)

struct kw_redis_client {
    kw_redis_topology topology;
};

typedef struct batch {
    kw_redis_topology *topology;
    kw_redis_command *commands;
    kw_redis_command *end;
    kw_instant deadline;
    kw_status status; /* of the first command that failed */
    kw_error *error;  /* the caller's, which describes that */
    kw_error cause;   /* of the latest setback */
} batch;

kw_status kw_redis_client_open(kw_redis_client **client, const kw_redis_options *options,
                               kw_error *error) {
    *client = NULL;
    kw_redis_options ours;
    kw_status status = kw_options_copy(&ours, sizeof ours, options, "kw_redis_options", error);
    if (status != KW_OK) {
        return status;
    }
    kw_redis_client *const opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a Redis client");
    }
    status = kw_redis_topology_init(&opened->topology, &ours, error);
    if (status == KW_OK) {
        *client = opened;
    } else {
        kw_redis_client_close(opened);
    }
    return status;
}

void kw_redis_client_close(kw_redis_client *client) {
    if (client != NULL) {
        kw_redis_topology_destroy(&client->topology);
        free(client);
    }
}

bool kw_redis_client_is_cluster(const kw_redis_client *client) {
    return client->topology.url.layout == KW_REDIS_CLUSTER;
}

static void fail_command(batch *run, kw_redis_command *command) {
    kw_redis_release(command, 1);
    command->route.pending = false;
    command->status = run->cause.status;
    if (run->status == KW_OK) {
        run->status = kw_fail(run->error, run->cause.status, "%s", run->cause.message);
    }
}

static void retry_command(kw_redis_command *command) {
    kw_redis_release(command, 1);
    command->route.pending = true;
}

static bool awaits(const kw_redis_command *command, const kw_redis_node *node) {
    return command->route.pending && command->route.target == node;
}

static void choose_targets(batch *run) {
    for (kw_redis_command *command = run->commands; command < run->end; command++) {
        kw_redis_route *const route = &command->route;
        if (!route->pending || route->asking) {
            continue;
        }
        route->target = route->owner = kw_redis_topology_owner(run->topology, command->key);
        if (route->target == route->unreachable) {
            fail_command(run, command);
        }
    }
}

/* Every batch takes its connections in the order of the nodes' places in memory, so that two
 * batches never hold what the other waits for. Returns the first command for the next node. */
static kw_redis_command *next_group(const batch *run, const kw_redis_node *after) {
    kw_redis_command *lowest = NULL;
    for (kw_redis_command *command = run->commands; command < run->end; command++) {
        const uintptr_t place = (uintptr_t)command->route.target;
        if (command->route.pending && place > (uintptr_t)after &&
            (lowest == NULL || place < (uintptr_t)lowest->route.target)) {
            lowest = command;
        }
    }
    return lowest;
}

/* Nothing was sent, so each command may go to another server, if the topology names one. */
static void note_unreachable(batch *run, kw_redis_command *first) {
    kw_redis_node *const node = first->route.target;
    kw_redis_topology_doubt(run->topology);
    for (kw_redis_command *command = first; command < run->end; command++) {
        if (!awaits(command, node)) {
            continue;
        }
        if (run->cause.status != KW_ERR_IO || command->route.asking) {
            fail_command(run, command);
        }
        command->route.unreachable = node;
    }
}

/* Settles the commands from `first` on, whose replies will not come. */
static void lose_connection(batch *run, kw_redis_command *first, kw_redis_connection *connection,
                            bool sent) {
    kw_redis_node *const node = first->route.target;
    const kw_status status = kw_redis_node_blame(node, run->cause.status, &run->cause);
    const bool died_idle = kw_redis_node_give(node, connection, status);
    kw_redis_topology_doubt(run->topology);
    for (kw_redis_command *command = first; command < run->end; command++) {
        if (awaits(command, node) && !(died_idle && (command->repeatable || !sent))) {
            fail_command(run, command);
        }
    }
}

/* Returns whether all of them are repeatable. */
static bool queue_group(const batch *run, const kw_redis_command *first,
                        kw_redis_connection *connection) {
    bool repeatable = true;
    for (const kw_redis_command *command = first; command < run->end; command++) {
        if (!awaits(command, first->route.target)) {
            continue;
        }
        if (command->route.asking) {
            const kw_bytes asking = kw_text("ASKING");
            kw_redis_connection_queue(connection, &asking, 1);
        }
        kw_redis_connection_queue(connection, command->words, command->word_count);
        repeatable = repeatable && command->repeatable;
    }
    return repeatable;
}

static void send_group(batch *run, kw_redis_command *first) {
    kw_redis_connection *connection = NULL;
    if (kw_redis_node_take(first->route.target, run->deadline, &connection, &run->cause) != KW_OK) {
        note_unreachable(run, first);
        return;
    }
    /* What cannot be sent twice is worth a system call to see that the connection still lives. */
    if (!queue_group(run, first, connection) && connection->rested &&
        !kw_redis_socket_is_quiet(connection->fd)) {
        (void)kw_fail(&run->cause, KW_ERR_IO, "the server closed an idle connection");
        lose_connection(run, first, connection, false);
    } else if (kw_redis_connection_flush(connection, run->deadline, &run->cause) != KW_OK) {
        lose_connection(run, first, connection, true);
    } else {
        first->route.connection = connection;
    }
}

static kw_status read_reply(batch *run, kw_redis_command *command,
                            kw_redis_connection *connection) {
    kw_status status = KW_OK;
    for (int replies = command->route.asking ? 2 : 1; status == KW_OK && replies > 0; replies--) {
        kw_redis_release(command, 1);
        status = kw_redis_connection_read(connection, run->deadline, &command->reply, &run->cause);
    }
    return status;
}

static void receive_group(batch *run, kw_redis_command *first) {
    kw_redis_node *const node = first->route.target;
    kw_redis_connection *const connection = first->route.connection;
    first->route.connection = NULL;
    for (kw_redis_command *command = first; command < run->end; command++) {
        if (!awaits(command, node)) {
            continue;
        }
        if (read_reply(run, command, connection) != KW_OK) {
            lose_connection(run, command, connection, true);
            return;
        }
        command->route.pending = false;
        command->route.fresh = true;
    }
    (void)kw_redis_node_give(node, connection, KW_OK);
}

static void follow(batch *run, kw_redis_command *command, kw_redis_redirect *redirect) {
    kw_redis_route *const route = &command->route;
    kw_redis_node *node = NULL;
    if (kw_redis_topology_node(run->topology, route->target, &redirect->address, &node,
                               &run->cause) != KW_OK) {
        fail_command(run, command);
        return;
    }
    if (redirect->moved) {
        run->topology->owners[redirect->slot] = node;
        kw_redis_topology_doubt(run->topology); /* slots seldom move alone */
    }
    route->target = node;
    route->asking = !redirect->moved;
    retry_command(command);
}

/* Each of these errors means that the command did not run, and may run elsewhere or soon. */
static void review_error(batch *run, kw_redis_command *command) {
    const redisReply *const reply = command->reply;
    kw_redis_node *const node = command->route.target;
    const kw_redis_layout layout = run->topology->url.layout;
    kw_redis_redirect redirect;
    const bool redirected = layout == KW_REDIS_CLUSTER && kw_redis_redirect_parse(reply, &redirect);
    const bool demoted = kw_reply_is_error(reply, "READONLY");
    if (!redirected && !demoted && !kw_reply_is_error(reply, "TRYAGAIN") &&
        !kw_reply_is_error(reply, "CLUSTERDOWN")) {
        return;
    }
    (void)kw_redis_node_refuse(node, command->words[0], reply, &run->cause);
    if (redirected) {
        follow(run, command, &redirect);
        return;
    }
    if (demoted) { /* on a new connection, even the same host name may lead to the primary */
        kw_pool_drop_idle(node->pool);
        command->route.unreachable = node;
    }
    kw_redis_topology_doubt(run->topology);
    retry_command(command);
}

static void call_witness(batch *run, kw_redis_command *command) {
    const kw_redis_node *const owner = command->route.owner;
    const kw_status status =
        kw_redis_topology_witness(run->topology, owner, command->key, run->deadline, &run->cause);
    if (status == KW_CONFLICT) {
        (void)kw_fail(&run->cause, KW_ERR_IO, "other servers say that it is not the primary");
        (void)kw_redis_node_blame(owner, KW_ERR_IO, &run->cause);
        kw_redis_topology_doubt(run->topology);
        retry_command(command);
    } else if (status != KW_OK) {
        fail_command(run, command);
    }
}

/* Runs once no connection is held, since a witness needs one. Returns whether any is pending. */
static bool review_replies(batch *run) {
    bool pending = false;
    for (kw_redis_command *command = run->commands; command < run->end; command++) {
        if (command->route.fresh) {
            command->route.fresh = command->route.asking = false;
            if (command->reply->type == REDIS_REPLY_ERROR) {
                review_error(run, command);
            } else if (command->witnessed) {
                call_witness(run, command);
            }
        }
        pending = pending || command->route.pending;
    }
    return pending;
}

static bool play_round(batch *run) {
    choose_targets(run);
    const kw_redis_node *node = NULL;
    for (kw_redis_command *first = NULL; (first = next_group(run, node)) != NULL;) {
        node = first->route.target;
        send_group(run, first);
    }
    for (kw_redis_command *command = run->commands; command < run->end; command++) {
        if (command->route.connection != NULL) {
            receive_group(run, command);
        }
    }
    return review_replies(run);
}

/* False, with the reason in `cause`, if there is to be no such round. */
static bool begin_round(batch *run, int round) {
    if (round == MAX_ROUNDS) {
        return false;
    }
    const kw_duration pause = round < PROMPT_ROUNDS ? 0 : (round - PROMPT_ROUNDS + 1) * PAUSE_STEP;
    if (kw_now() + pause >= run->deadline) {
        (void)kw_fail(&run->cause, KW_ERR_TIMEOUT, "no time is left for Redis%s%s",
                      round > 0 ? " after this: " : "", round > 0 ? run->cause.message : "");
        return false;
    }
    if (pause > 0) {
        kw_sleep_until(kw_now() + pause);
    }
    kw_error failure; /* apart, since one that does not stop the round must not replace `cause` */
    if (kw_redis_topology_prepare(run->topology, run->deadline, &failure) != KW_OK) {
        (void)kw_fail(&run->cause, failure.status, "%s", failure.message);
        return false;
    }
    return true;
}

kw_status kw_redis_run(kw_redis_client *client, kw_redis_command *commands, size_t count,
                       kw_instant deadline, kw_error *error) {
    if (count == 0) {
        return KW_OK;
    }
    batch run; /* no initialiser, which would clear the message on every call */
    run.topology = &client->topology;
    run.commands = commands;
    run.end = commands + count;
    run.deadline = deadline;
    run.status = KW_OK;
    run.error = error;
    run.cause.status = KW_OK;
    for (kw_redis_command *command = commands; command < run.end; command++) {
        command->status = KW_OK;
        command->reply = NULL;
        command->route = (kw_redis_route){.pending = true};
    }
    for (int round = 0; begin_round(&run, round); round++) {
        if (!play_round(&run)) {
            return run.status;
        }
    }
    for (kw_redis_command *command = commands; command < run.end; command++) {
        if (command->route.pending) {
            fail_command(&run, command);
        }
    }
    return run.status;
}

void kw_redis_release(kw_redis_command *commands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (commands[i].reply != NULL) {
            freeReplyObject(commands[i].reply);
            commands[i].reply = NULL;
        }
    }
}

kw_status kw_redis_expect(const kw_redis_command *command, int type, kw_error *error) {
    if (command->status != KW_OK || command->reply->type == type) {
        return command->status;
    }
    kw_error unwanted;
    return kw_redis_node_refuse(command->route.target, command->words[0], command->reply,
                                error != NULL ? error : &unwanted);
}
