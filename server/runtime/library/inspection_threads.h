/* kernlift runtime: shares a quick inspection out to a few threads, once it is seen to take longer than starting them. */
#ifndef KERNLIFT_INSPECTION_THREADS_H
#define KERNLIFT_INSPECTION_THREADS_H

#include "clock.h"
#include "driver_thread.h"

#ifdef KERNLIFT_LINUX
#define KERNLIFT_SLICES 64
/* More would only wait for memory. */
#define KERNLIFT_MAX_INSPECTORS 8
/* The least that is worth a thread. */
#define KERNLIFT_INSPECTOR_SECONDS 2e-4

typedef struct {
    kernlift_inspector inspect;
    const void *given;
    long long from, to, length;
    long taken; /* atomic; the number of slices */
} kernlift_slices;

/* Returns whether there was one left. */
static inline int kernlift_inspect_slice(kernlift_slices *slices) {
    const long slice = __atomic_fetch_add(&slices->taken, 1, __ATOMIC_RELAXED);
    if (slice > (slices->to - slices->from) / slices->length) return 0;
    const long long from = slices->from + slice * slices->length;
    slices->inspect(slices->given, from, from + kernlift_min(slices->length - 1, slices->to - from));
    return 1;
}

static inline void *kernlift_inspect_slices(void *slices) {
    while (kernlift_inspect_slice((kernlift_slices *)slices)) {}
    return NULL;
}

KERNLIFT_API void kernlift_inspect_all(kernlift_inspector inspect, const void *given, long long from, long long to) {
    kernlift_slices slices = {inspect, given, from, to, (to - from) / KERNLIFT_SLICES + 1, 0};
    const double started = kernlift_now();
    pthread_t threads[KERNLIFT_MAX_INSPECTORS];
    kernlift_cores cores;
    double wanted;
    int count = 0;
    kernlift_inspect_slice(&slices);
    wanted = (kernlift_now() - started) * (double)kernlift_min(to - from, KERNLIFT_SLICES) / KERNLIFT_INSPECTOR_SECONDS;
    if (wanted >= 2) {
        const int most = (int)kernlift_min(kernlift_usable_cores(&cores), KERNLIFT_MAX_INSPECTORS);
        while (count + 2 <= most && count + 2 <= wanted && kernlift_create_thread(&threads[count], kernlift_inspect_slices, &slices)) count++;
    }
    kernlift_inspect_slices(&slices);
    while (count > 0) pthread_join(threads[--count], NULL);
}
#else
KERNLIFT_API void kernlift_inspect_all(kernlift_inspector inspect, const void *given, long long from, long long to) { inspect(given, from, to); }
#endif

#endif
