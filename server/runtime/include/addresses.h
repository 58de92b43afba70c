/* kernlift runtime: an inspection that only notes addresses, and so is quick. They become part of
 * their array's range when the ranges are next checked. */
#ifndef KERNLIFT_ADDRESSES_H
#define KERNLIFT_ADDRESSES_H

#include "call.h"

/* The least number of iterations between two looks at whether the rest can add to the ranges. */
#define KERNLIFT_BATCH 4096

/* Nothing else of an array needs to be set for a thread to note addresses in it. */
static inline void kernlift_begin_noting(kernlift_array *array) {
    const kernlift_noted nothing = {UINTPTR_MAX, 0, INT_MAX, INT_MIN, UINT_MAX, 0};
    array->inspected.noted = nothing;
}

/* Like kernlift_touch. */
static inline void *kernlift_note_address(kernlift_array *array, const volatile void *address) {
    kernlift_noted *noted = &array->inspected.noted;
    const uintptr_t at = (uintptr_t)address;
    noted->lowest = at < noted->lowest ? at : noted->lowest;
    noted->highest = at > noted->highest ? at : noted->highest;
    return (void *)at;
}

/* The same for an element by its subscript, of which a vector holds more. */
static inline void kernlift_note_index(kernlift_array *array, int index) {
    kernlift_noted *noted = &array->inspected.noted;
    noted->least = index < noted->least ? index : noted->least;
    noted->most = index > noted->most ? index : noted->most;
}

static inline void kernlift_note_unsigned(kernlift_array *array, unsigned index) {
    kernlift_noted *noted = &array->inspected.noted;
    noted->least_unsigned = index < noted->least_unsigned ? index : noted->least_unsigned;
    noted->most_unsigned = index > noted->most_unsigned ? index : noted->most_unsigned;
}

static inline void kernlift_cover_extremes(kernlift_array *array, kernlift_noted noted) {
    kernlift_cover(array, noted.least, noted.most + 1LL);
    kernlift_cover(array, noted.least_unsigned, noted.most_unsigned + 1LL);
    if (noted.lowest > noted.highest) return;
    kernlift_touch(array, (const void *)noted.lowest);
    kernlift_touch(array, (const void *)noted.highest);
}

static inline void kernlift_cover_noted(kernlift_array *array) {
    const kernlift_noted *noted = &array->inspected.noted;
    if (noted->lowest > noted->highest && noted->least > noted->most && noted->least_unsigned > noted->most_unsigned) return;
    kernlift_cover_extremes(array, *noted);
    kernlift_begin_noting(array);
}

/* Gives an array what a thread has noted in a record of its `own`. */
static inline void kernlift_end_noting(kernlift_array *array, const kernlift_array *own) {
    kernlift_lock();
    kernlift_cover_extremes(array, own->inspected.noted);
    kernlift_unlock();
}

/* Inspects the iterations from `from` to `to`, both included, with what it is `given`. */
typedef void (*kernlift_inspector)(const void *given, long long from, long long to);

/* Runs one over some iterations, on several threads if they take long. */
KERNLIFT_API void kernlift_inspect_all(kernlift_inspector inspect, const void *given, long long from, long long to)
    KERNLIFT_SYMBOL(inspect_all);

/* The same for the next batch of them, which is as long as all before. Returns the iteration after it. */
static inline long long kernlift_inspect_batch(kernlift_inspector inspect, const void *given, long long from, long long to) {
    const long long last = from + kernlift_min(from, to - from);
    kernlift_inspect_all(inspect, given, from, last);
    return last + 1;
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
