/* kernlift runtime: chooses between a kernel's vectors and its scalar loop, by the clock.
 *
 * Whether vectors pay through gathers and idle lanes depends on the processor and on the data. So in some launches, one
 * chunk in eight takes the other way, and is timed against its neighbour. Only kernels whose results stay the same do so. */
#ifndef KERNLIFT_RACES_H
#define KERNLIFT_RACES_H

#include "../include/race.h"

/* A launch's order has a bit for each of eight chunks that runs in scalars, and this one if chunks 2 and 3 are timed. */
#define KERNLIFT_TIMED 256u
#define KERNLIFT_LONGEST_LEAD 8

/* Counts the pairs that have come in, and gives the order for the next launch. */
static inline unsigned kernlift_next_heat(kernlift_race *race) {
    const unsigned number = ++race->launches;
    unsigned order;
    for (int pair = 0; pair < KERNLIFT_RACE_PAIRS; pair++) {
        const uint64_t in_vectors = race->ticks[pair][0], in_scalars = race->ticks[pair][1];
        if (!in_vectors || !in_scalars) continue;
        race->ticks[pair][0] = race->ticks[pair][1] = 0;
        race->lead += in_scalars < in_vectors ? race->lead < KERNLIFT_LONGEST_LEAD : -(race->lead > -KERNLIFT_LONGEST_LEAD);
    }
    order = race->lead > 0 ? 255 : 0;
    /* The two chunks take turns, as one may have more to do. Once the lead is clear, the data may still change. */
    if (number % 33 == 0 || (number < 33 && abs(race->lead) < 4)) order ^= KERNLIFT_TIMED | 4u << number % 2;
    return order;
}

/* Follows the prelude for cores. */
static const char *const kernlift_race_prelude[] = {
    "#ifdef __x86_64__\n",
    "static ulong kernlift_clock(void) { uint low, high; __asm__ volatile(\"rdtsc\" : \"=a\"(low), \"=d\"(high)); return upsample(high, low); }\n",
    "#define KERNLIFT_START_RACE() \\\n",
    "    const int kernlift_in_scalars = kernlift_order >> kernlift_taken % 8 & 1; const ulong kernlift_started = kernlift_clock()\n",
    "#define KERNLIFT_END_RACE() if (kernlift_order > 255 && kernlift_taken % 8 / 2 == 1) \\\n",
    "    ((__global volatile ulong *)kernlift_ticks)[kernlift_taken / 8 % 8 * 2 + kernlift_in_scalars] = kernlift_clock() - kernlift_started\n",
    "#endif\n",
    NULL,
};

#endif
