/* Seeded randomness. Each thread has its own dice. */
#ifndef HISTORY_DICE_H
#define HISTORY_DICE_H

#include "base/random.h"

#include <unistd.h>

typedef struct dice {
    uint64_t state;
} dice;

/* From 0 up to, but not including, `sides`. */
static inline uint32_t roll(dice *dice, uint32_t sides) {
    return (uint32_t)(((kw_scramble(++dice->state) >> 32) * sides) >> 32);
}

static inline bool one_in(dice *dice, uint32_t sides) {
    return roll(dice, sides) == 0;
}

/* Dice whose rolls have nothing in common with the parent's. */
static inline dice split_dice(dice *parent) {
    return (dice){kw_scramble(++parent->state)};
}

static inline void sleep_up_to(dice *dice, kw_duration longest) {
    usleep(roll(dice, (uint32_t)(longest / 1000)));
}

#endif
