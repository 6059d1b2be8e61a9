/* Checks a stream against a list that is kept as a few bytes an entry, however long the entries. */
#include "program.h"

#include <keyweir/filter.h>

#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: blacklist LIST\n"
    "Reads one entry a line from LIST, then prints the lines of standard input that may be on it.\n"
    "Every listed line is printed, and under one in a billion of the others.\n"
    "LIST may be a hosts file, and may have comments that begin with '#' or ';'.\n"
    "Blank lines and surrounding spaces are ignored; case matters.\n";

typedef struct blacklist {
    const char *path;
    kw_filter *filter;
    uint64_t entries;
} blacklist;

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

/* A comment begins with '#', or with ';' as in lists of addresses. Within a word, as in a URL,
 * neither begins one. */
static kw_bytes without_comment(kw_bytes line) {
    const char *const text = line.data;
    size_t length = 0;
    while (length < line.length && !((text[length] == '#' || text[length] == ';') &&
                                     (length == 0 || is_blank(text[length - 1])))) {
        length++;
    }
    return trim(text, length);
}

/* Takes the first word off the front of `rest`. */
static kw_bytes take_word(kw_bytes *rest) {
    const char *const text = rest->data;
    size_t length = 0;
    while (length < rest->length && !is_blank(text[length])) {
        length++;
    }
    *rest = trim(text + length, rest->length - length);
    return (kw_bytes){text, length};
}

static bool is_address(kw_bytes word) {
    char text[INET6_ADDRSTRLEN] = "";
    if (word.length < sizeof text) {
        memcpy(text, word.data, word.length);
    }
    text[strcspn(text, "%")] = '\0'; /* the zone, as in fe80::1%lo0 */
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static void add(blacklist *list, kw_bytes entry) {
    kw_error error;
    check(kw_filter_add(list->filter, entry.data, entry.length, NULL, &error), &error);
    list->entries++;
}

/* A line of a hosts file is an address and then the names to block. Any other line is one entry. */
static void add_line(void *context, kw_bytes line) {
    blacklist *const list = context;
    const kw_bytes entry = without_comment(line);
    if (entry.length >= 2 && memcmp(entry.data, "||", 2) == 0) {
        errx(EXIT_FAILURE, "%s has Adblock rules, such as '%.*s'; use its hosts or domains edition",
             list->path, (int)(entry.length < 80 ? entry.length : 80), (const char *)entry.data);
    }
    kw_bytes names = entry;
    if (is_address(take_word(&names)) && names.length > 0) {
        while (names.length > 0) {
            add(list, take_word(&names));
        }
    } else if (entry.length > 0) {
        add(list, entry);
    }
}

static void print_if_listed(void *filter, kw_bytes line) {
    if (kw_filter_may_contain(filter, line.data, line.length)) {
        print_entry(line);
    }
}

int main(int argc, char **argv) {
    const char *const path = read_command_line(argc, argv, usage, 1, NULL, NULL)[0];
    FILE *const file = fopen(path, "r");
    if (file == NULL) {
        err(EXIT_FAILURE, "cannot open %s", path);
    }

    kw_filter_options options = KW_FILTER_OPTIONS_INIT;
    options.kind = KW_FILTER_SCALABLE;
    options.error_rate = 1e-9;
    blacklist list = {.path = path};
    kw_error error;
    check(kw_filter_open(&list.filter, &options, &error), &error);

    read_list(file, path, add_line, &list);
    if (list.entries == 0) {
        warnx("%s has no entries, so no line will match", path);
    }
    (void)fclose(file);
    print_promptly();
    read_list(stdin, "standard input", print_if_listed, list.filter);

    kw_filter_close(list.filter);
    return finish();
}
