/* KW_NOWAIT in a libevent loop. The loop answers junk and in-process cache hits by itself. What
 * would block goes to a worker, which repeats the call without the flag and wakes the loop. */
#include "catalog.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <keyweir/memory.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { WORKERS = 4, ROUNDS = 2 };

typedef struct request {
    struct server *server;
    const char *id;
    struct event *answered; /* activating it hands the request back to the loop */
    kw_result result;
    kw_error error;
    STAILQ_ENTRY(request) link;
} request;

typedef struct server {
    kw_guard *guard;
    struct event_base *loop;
    size_t with_workers; /* this and `failed` belong to the loop's thread */
    bool failed;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    STAILQ_HEAD(, request) queue;
    bool stopping;
} server;

static void reply(request *job, const char *who) {
    kw_status status = job->result.status;
    if (status == KW_OK || status == KW_ABSENT) {
        printf("%s: %s (%s, %s)\n", job->id, status == KW_OK ? job->result.value : "absent",
               kw_layer_name(job->result.layer), who);
    } else {
        fprintf(stderr, "event-loop: %s\n", job->error.message);
        job->server->failed = true;
    }
    kw_result_release(&job->result);
}

static void on_request(request *job) {
    server *self = job->server;
    kw_call call = KW_CALL_INIT;
    call.flags = KW_NOWAIT;
    if (kw_get(self->guard, job->id, strlen(job->id), &call, &job->result, &job->error) !=
        KW_WOULD_BLOCK) {
        reply(job, "on the loop");
        return;
    }
    self->with_workers++;
    pthread_mutex_lock(&self->lock);
    STAILQ_INSERT_TAIL(&self->queue, job, link);
    pthread_cond_signal(&self->wake);
    pthread_mutex_unlock(&self->lock);
}

static void on_answered(evutil_socket_t socket, short what, void *argument) {
    (void)socket, (void)what;
    request *job = argument;
    reply(job, "by a worker");
    if (--job->server->with_workers == 0) {
        event_base_loopbreak(job->server->loop);
    }
}

/* NULL once the server stops. */
static request *next_request(server *self) {
    pthread_mutex_lock(&self->lock);
    while (STAILQ_EMPTY(&self->queue) && !self->stopping) {
        pthread_cond_wait(&self->wake, &self->lock);
    }
    request *job = STAILQ_FIRST(&self->queue);
    if (job) {
        STAILQ_REMOVE_HEAD(&self->queue, link);
    }
    pthread_mutex_unlock(&self->lock);
    return job;
}

static void *work(void *argument) {
    server *self = argument;
    for (request *job; (job = next_request(self));) {
        kw_get(self->guard, job->id, strlen(job->id), NULL, &job->result, &job->error);
        event_active(job->answered, 0, 0);
    }
    return NULL;
}

/* Stands in for the network: all requests arrive at once, and again when they are answered. */
static void run_rounds(server *self, request *jobs, size_t count) {
    for (int round = 1; round <= ROUNDS && !self->failed; round++) {
        printf("round %d\n", round);
        for (size_t i = 0; i < count; i++) {
            on_request(&jobs[i]);
        }
        if (self->with_workers > 0) {
            event_base_loop(self->loop, EVLOOP_NO_EXIT_ON_EMPTY);
        }
    }
}

static kw_status run_with_workers(server *self, request *jobs, size_t count, kw_error *error) {
    pthread_t workers[WORKERS];
    size_t started = 0;
    while (started < WORKERS && pthread_create(&workers[started], NULL, work, self) == 0) {
        started++;
    }
    if (started == 0) {
        return kw_fail(error, KW_ERR_MEMORY, "cannot start a worker thread");
    }
    run_rounds(self, jobs, count);

    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->wake);
    pthread_mutex_unlock(&self->lock);
    while (started > 0) {
        pthread_join(workers[--started], NULL);
    }
    return KW_OK;
}

static kw_status serve(server *self, id_list list, kw_error *error) {
    request *jobs = calloc(list.count, sizeof *jobs);
    self->loop = evthread_use_pthreads() == 0 ? event_base_new() : NULL;
    size_t ready = 0;
    for (; jobs && self->loop && ready < list.count; ready++) {
        request *job = &jobs[ready];
        *job = (request){.server = self, .id = list.ids[ready]};
        job->answered = event_new(self->loop, -1, 0, on_answered, job);
        if (!job->answered) {
            break;
        }
    }
    kw_status status = ready == list.count
                           ? run_with_workers(self, jobs, ready, error)
                           : kw_fail(error, KW_ERR_MEMORY, "cannot set up the event loop");
    while (ready > 0) {
        event_free(jobs[--ready].answered);
    }
    if (self->loop) {
        event_base_free(self->loop);
    }
    free(jobs);
    return status;
}

static kw_status load(void *context, kw_load *row, kw_error *error) {
    (void)context, (void)error;
    char name[CATALOG_NAME_SIZE];
    return catalog_query(row->integer, name) ? row->found(row, name, strlen(name)) : KW_ABSENT;
}

int main(int argc, char **argv) {
    id_list list = ids_from_arguments(
        argc, argv, "Looks the ids up twice from an event loop that never waits for the database.");

    server self = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&self.queue);
    kw_cache *cache;
    kw_error error;
    kw_status status = kw_memory_cache_open(&cache, NULL, &error);
    if (status == KW_OK) {
        kw_source source = {sizeof source, .key_kind = KW_KEY_INT64, .load = load,
                            .scan = catalog_scan};
        kw_guard_options options = {sizeof options, .name = "products", .source = &source,
                                    .cache = cache, .sole_writer = true};
        status = kw_guard_open(&self.guard, &options, &error);
    }
    if (status == KW_OK) {
        status = serve(&self, list, &error);
    }
    if (status != KW_OK) {
        fprintf(stderr, "event-loop: %s\n", error.message);
    }
    kw_guard_close(self.guard);
    kw_cache_close(cache);
    return status == KW_OK && !self.failed ? 0 : 1;
}
