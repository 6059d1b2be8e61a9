/* An instance: a process with one guard, its readers and a writer. */
#ifndef HISTORY_INSTANCE_H
#define HISTORY_INSTANCE_H

#include "world.h"

/* The first argument with which the conductor runs this program again. */
#define INSTANCE_COMMAND "instance"

/* Serves until its seat is told to close. */
void instance_run(const char *directory, uint32_t seat_number, dice dice);

#endif
