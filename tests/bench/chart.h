#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include <jansson.h>

/* Draws the time of an absent lookup in each filter, from the report's rows, as SVG. */
void chart_draw(const json_t *rows, const char *path);

#endif
