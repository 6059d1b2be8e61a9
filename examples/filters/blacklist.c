/* Checks a stream against a list that is kept as a few bytes an entry, however long the entries. */
#include "program.h"

#include <keyweir/filter.h>

#include <err.h>
#include <stdlib.h>

static const char usage[] =
    "usage: blacklist LIST\n"
    "Reads one entry a line from LIST, then prints the lines of standard input that may be on it.\n"
    "Every listed line is printed, and under one in a billion of the others.\n"
    "Blank lines and surrounding spaces are ignored; case matters.\n";

static void add(void *filter, kw_bytes entry) {
    kw_error error;
    check(kw_filter_add(filter, entry.data, entry.length, NULL, &error), &error);
}

static void print_if_listed(void *filter, kw_bytes line) {
    if (kw_filter_may_contain(filter, line.data, line.length)) {
        print_entry(line);
    }
}

int main(int argc, char **argv) {
    const char *const path = read_command_line(argc, argv, usage, 1, NULL, NULL)[0];
    FILE *const list = fopen(path, "r");
    if (list == NULL) {
        err(EXIT_FAILURE, "cannot open %s", path);
    }

    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.kind = KW_FILTER_SCALABLE;
    options.error_rate = 1e-9;
    kw_filter *filter;
    kw_error error;
    check(kw_filter_open(&filter, &options, &error), &error);

    if (read_list(list, path, add, filter) == 0) {
        warnx("%s has no entries, so no line will match", path);
    }
    (void)fclose(list);
    (void)read_list(stdin, "standard input", print_if_listed, filter);

    kw_filter_close(filter);
    return finish();
}
