#include "chart.h"

#include "bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LABEL_WIDTH = 190, BAR_WIDTH = 210, PANEL_WIDTH = 290, TOP = 70, PITCH = 26 };

static const struct {
    const char *label;
    const char *rows[2]; /* the faster of them counts */
    const char *colour;
} bars[] = {
    {"libbloom", {"libbloom"}, "#8a8f98"},
    {"Boost.Bloom", {"boost1", "boost2"}, "#8a8f98"},
    {"Boost.Bloom, inlined", {"boost1-inlined", "boost2-inlined"}, "#8a8f98"},
    {"keyweir", {"keyweir"}, "#1769aa"},
    {"floor: a hash and a load", {"floor"}, "#cfd3d9"},
    {"Boost.Bloom, batched", {"boost1-batch", "boost2-batch"}, "#8a8f98"},
    {"keyweir, batched", {"keyweir-batch"}, "#1769aa"},
};
#define BARS ((int)(sizeof bars / sizeof *bars))

/* NAN if it was not measured. */
static double time_of(const json_t *rows, const char *size, int bar) {
    double best = NAN;
    for (size_t i = 0; i < 2 && bars[bar].rows[i] != NULL; i++) {
        char path[100];
        (void)snprintf(path, sizeof path, "filter/absent/%s/0.1%%/17B/%s", size, bars[bar].rows[i]);
        for (size_t index = 0; index < json_array_size(rows); index++) {
            const json_t *row = json_array_get(rows, index);
            if (strcmp(json_string_value(json_object_get(row, "row")), path) == 0) {
                best = fmin(best, json_number_value(json_object_get(row, "value")));
            }
        }
    }
    return best;
}

static void draw_panel(FILE *svg, const json_t *rows, const char *size, int left) {
    double longest = 0;
    for (int bar = 0; bar < BARS; bar++) {
        longest = fmax(longest, time_of(rows, size, bar));
    }
    (void)fprintf(svg, "<text x='%d' y='%d' font-weight='bold'>%s keys</text>\n", left, TOP - 12,
                  size);
    for (int bar = 0; bar < BARS; bar++) {
        const double time = time_of(rows, size, bar);
        const double width = BAR_WIDTH * time / longest;
        if (!isnan(time)) {
            (void)fprintf(svg,
                          "<rect x='%d' y='%d' width='%.1f' height='18' fill='%s'/>"
                          "<text x='%.1f' y='%d'>%.1f</text>\n",
                          left, TOP + bar * PITCH, width, bars[bar].colour, left + width + 6,
                          TOP + bar * PITCH + 14, time);
        }
    }
}

void chart_draw(const json_t *rows, const char *path) {
    FILE *svg = fopen(path, "we");
    if (svg != NULL) {
        (void)fprintf(svg,
                      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                      "font-family='sans-serif' font-size='13' fill='#1c1f23'>\n"
                      "<rect width='100%%' height='100%%' fill='white'/>\n"
                      "<text x='12' y='26' font-size='15'>Nanoseconds for an absent key at a rate "
                      "of 0.1%%. Less is better; each panel has its own scale.</text>\n",
                      LABEL_WIDTH + 2 * PANEL_WIDTH, TOP + BARS * PITCH + 8);
        for (int bar = 0; bar < BARS; bar++) {
            (void)fprintf(svg, "<text x='%d' y='%d' text-anchor='end'>%s</text>\n",
                          LABEL_WIDTH - 10, TOP + bar * PITCH + 14, bars[bar].label);
        }
        draw_panel(svg, rows, "1M", LABEL_WIDTH);
        draw_panel(svg, rows, "100M", LABEL_WIDTH + PANEL_WIDTH);
        (void)fputs("</svg>\n", svg);
    }
    if (svg == NULL || fclose(svg) != 0) {
        kw_error error;
        bench_check(kw_fail(&error, KW_ERR_IO, "cannot write %s: %s", path, strerror(errno)),
                    &error);
    }
}
