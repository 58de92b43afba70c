/* kernlift runtime: the time. */
#ifndef KERNLIFT_CLOCK_H
#define KERNLIFT_CLOCK_H

#include "../include/platform.h"

/* Seconds on a clock. Only verification and tuning measure time. */
#ifndef KERNLIFT_VERIFY
static inline double kernlift_now(void) { return 0; }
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
