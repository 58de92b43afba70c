/* kernlift runtime: an inspection that only notes addresses, and so is quick. They become part of
 * their array's range when the ranges are next checked. */
#ifndef KERNLIFT_ADDRESSES_H
#define KERNLIFT_ADDRESSES_H

#include "call.h"

/* The iterations between two looks at whether the rest can add to the ranges. */
#define KERNLIFT_BATCH 4096

/* Like kernlift_touch. */
static inline void *kernlift_note_address(kernlift_array *array, const volatile void *address) {
    const uintptr_t at = (uintptr_t)address;
    array->inspected.lowest = at < array->inspected.lowest ? at : array->inspected.lowest;
    array->inspected.highest = at > array->inspected.highest ? at : array->inspected.highest;
    return (void *)at;
}

static inline void kernlift_cover_noted(kernlift_array *array) {
    if (array->inspected.lowest > array->inspected.highest) return;
    kernlift_touch(array, (const void *)array->inspected.lowest);
    kernlift_touch(array, (const void *)array->inspected.highest);
    array->inspected.lowest = UINTPTR_MAX;
    array->inspected.highest = 0;
}

/* Ranges of an inner loop's counter that follow each other, as [first, end). */
typedef struct {
    long long left; /* the ranges that are still to come */
    long long first, end, next_first, next_end;
} kernlift_joined;

/* Adds a range, or keeps it for later if it does not fit on. */
static inline void kernlift_join(kernlift_joined *run, long long first, long long end) {
    run->left--;
    if (first >= end) return;
    if (first == run->end) {
        run->end = end;
    } else {
        run->next_first = first;
        run->next_end = end;
    }
}

/* Whether no more can be added, so that the run has to be inspected now. */
static inline int kernlift_is_complete(const kernlift_joined *run) {
    return run->next_first < run->next_end || (run->left == 0 && run->first < run->end);
}

/* The step of a loop over only the first and the last value of a run. */
static inline long long kernlift_next_end(const kernlift_joined *run, long long at) {
    return at < run->end - 1 ? run->end - 1 : run->end;
}

static inline void kernlift_next_run(kernlift_joined *run) {
    run->first = run->next_first;
    run->end = run->next_end;
    run->next_first = run->next_end = 0;
}

#endif
