/* A stand-in for memcached that misbehaves on cue, and a way to talk to the real one directly. */
#ifndef TEST_SCRIPTED_SERVER_H
#define TEST_SCRIPTED_SERVER_H

#include <pthread.h>

typedef enum script_ending {
    THEN_WAIT,    /* until the client hangs up */
    THEN_CLOSE,   /* in good order */
    THEN_RESET,   /* abruptly */
    THEN_TRICKLE, /* a byte every few milliseconds, until the client hangs up */
} script_ending;

/* Takes one connection, and answers its first command with `reply`. */
typedef struct scripted_server {
    const char *reply;
    script_ending ending;
    char url[64];
    int listener;
    pthread_t thread;
} scripted_server;

void scripted_server_start(scripted_server *server);
void scripted_server_finish(scripted_server *server);

/* Sends text to a port, and returns the start of the answer, which lasts until the next call. */
const char *converse(int port, const char *command);

#endif
