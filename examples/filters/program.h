/* What the filter examples share: their command line, their lists and their exit. */
#ifndef EXAMPLE_PROGRAM_H
#define EXAMPLE_PROGRAM_H

#include <keyweir/base.h>

#include <stdio.h>

#define EXIT_USAGE 2

/* Checks for `operands` operands, and gives the first. `flag` is the program's one option, or NULL;
 * `flag_given` says whether it was there. Exits on --help and on a mistake. */
char **read_command_line(int argc, char **argv, const char *usage, int operands, const char *flag,
                         bool *flag_given);

/* Exits with the error's message unless `status` is KW_OK. */
void check(kw_status status, const kw_error *error);

/* The text without a byte-order mark or surrounding spaces. */
kw_bytes trim(const char *text, size_t length);

/* Visits each line that is not blank, trimmed. Exits if the list cannot be read. */
void read_list(FILE *list, const char *name, void (*visit)(void *context, kw_bytes entry),
               void *context);

/* Has each line written at once if standard input can keep the program waiting, as a pipe from
 * `tail -f` does. Call it before printing anything. */
void print_promptly(void);

void print_entry(kw_bytes entry);

/* The exit status, once all that was printed has been written. */
int finish(void);

#endif
