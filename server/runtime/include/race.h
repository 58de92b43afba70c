/* kernlift runtime: what is known of whether a CPU's kernel is quicker with its vectors or without. */
#ifndef KERNLIFT_RACE_H
#define KERNLIFT_RACE_H

#include <stdint.h>

#define KERNLIFT_RACE_PAIRS 8

typedef struct {
    /* Set by the kernel: the clock's ticks for two neighbouring chunks, in vectors and in scalars. */
    volatile uint64_t ticks[KERNLIFT_RACE_PAIRS][2];
    unsigned launches;
    int lead; /* of the scalars, in pairs won */
} kernlift_race;

#endif
