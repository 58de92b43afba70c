/* kernlift runtime: the time. */
#ifndef KERNLIFT_CLOCK_H
#define KERNLIFT_CLOCK_H

#include "system.h"

/* Seconds on a clock, for which a test may have one of its own. */
#if defined(KERNLIFT_CLOCK)
static inline double kernlift_now(void) { return KERNLIFT_CLOCK; }
#elif defined(KERNLIFT_LINUX)
static inline double kernlift_now(void) {
    long now[2] = {0, 0};
    kernlift_clock_gettime(1 /* CLOCK_MONOTONIC */, now);
    return (double)now[0] + (double)now[1] / 1000000000;
}
#elif defined(_WIN32)
static inline double kernlift_now(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}
#else
#include <sys/time.h>
/* Unlike clock_gettime, this one is declared whichever feature-test macros are set. */
static inline double kernlift_now(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return (double)now.tv_sec + (double)now.tv_usec * 1e-6;
}
#endif

#endif
