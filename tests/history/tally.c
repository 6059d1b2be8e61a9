#include "tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TALLY_ROW(name, least, text) {least, text},
static const struct {
    uint64_t least;
    const char *text;
} kinds[] = {TALLIES(TALLY_ROW)};

void tally_move(shared_tally *to, tally *from) {
    for (int kind = 0; kind < TALLY_KINDS; kind++) {
        if (from->of[kind] != 0) {
            to->of[kind] += from->of[kind];
            from->of[kind] = 0;
        }
    }
}

void tally_add(tally *to, const shared_tally *from) {
    for (int kind = 0; kind < TALLY_KINDS; kind++) {
        to->of[kind] += from->of[kind];
    }
}

tally_kind tally_lacking(const shared_tally *seen) {
    tally_kind kind = 0;
    while (kind < TALLY_KINDS && seen->of[kind] >= kinds[kind].least) {
        kind++;
    }
    return kind;
}

const char *tally_text(tally_kind kind) {
    return kinds[kind].text + strspn(kinds[kind].text, " ");
}

void tally_print(const tally *seen) {
    for (int kind = 0; kind < TALLY_KINDS; kind++) {
        if (seen->of[kind] != 0 || kinds[kind].least != 0) {
            printf("%12" PRIu64 "  %s\n", seen->of[kind], kinds[kind].text);
        }
    }
}
