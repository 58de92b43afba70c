/* The counters of a program into which kernlift has put calls of `kernlift_count_place`. */
#include "records.h"

static uint64_t *counts;

__attribute__((constructor)) static void start(void) {
    char path[PATH_MAX];
    const char *places = getenv("KERNLIFT_PROBE_PLACES");
    if (places) counts = map_records("counts", strtoul(places, NULL, 10), path);
    errno = 0;
}

__attribute__((visibility("default"))) void kernlift_count_place(int place) {
    if (counts) __atomic_fetch_add(&counts[place], 1, __ATOMIC_RELAXED);
}
