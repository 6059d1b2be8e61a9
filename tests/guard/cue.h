/* A point at which a test can stop the next thread to come by. */
#ifndef TEST_CUE_H
#define TEST_CUE_H

#include <stdatomic.h>

typedef struct cue {
    atomic_int state;
} cue;

void cue_arm(cue *point);
/* Returns once a thread has stopped there. */
void cue_await(cue *point);
/* Lets that thread go on, and returns once it has; or disarms. */
void cue_release(cue *point);

/* For the code that is to be stopped. */
void cue_pass(cue *point);

#endif
