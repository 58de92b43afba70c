/* kernlift runtime: how a kernel's iterations are dealt out to threads and work groups. */
#ifndef KERNLIFT_SHAPES_H
#define KERNLIFT_SHAPES_H

#include "tuning.h"

/* A reduction on a CPU has up to this many chunks whatever the number of cores, so that its result repeats. */
#define KERNLIFT_CPU_SHARES 256

/* A launch: the work groups along each axis, and the threads of one. */
typedef struct {
    long long groups[3], group[3];
} kernlift_geometry;

/* The iterations that a group of `threads` along an axis has there. */
static inline long long kernlift_group_span(int shape, int axis, long long threads) {
    if ((shape & KERNLIFT_BY_BOXES) == KERNLIFT_BY_BOXES) return 1LL << (shape >> (20 + 4 * axis) & 15);
    if (axis == 0 && (shape & KERNLIFT_BY_BANDS) == KERNLIFT_BY_BANDS) return KERNLIFT_BAND_OF(threads);
    return axis < 2 ? threads * ((shape >> (20 + 4 * axis) & 15) + 1) : threads;
}

/* The groups among which a GPU shares iterations out: enough to fill it, and more where long runs
 * would take neighbouring threads far apart in memory. */
static inline long long kernlift_gpu_shares(const kernlift_call *call, int shape, long long count) {
    const long long groups = kernlift_ceil_div(count, kernlift_group_span(shape, 0, call->unit.group));
    if (shape & KERNLIFT_BY_TILES) return groups;
    return kernlift_min(groups, shape & KERNLIFT_BY_RUNS ? kernlift_max(2048, kernlift_min(groups / 8, 1 << 18)) : 2048);
}

KERNLIFT_API void kernlift_declare_partials(kernlift_call *call, kernlift_array *partials, size_t element_size,
                                            int shape, long long count) {
    kernlift_declare(call, partials, "partial results", NULL, element_size, KERNLIFT_PARTIALS, NULL);
    if (count > 0) partials->end = kernlift_max(kernlift_gpu_shares(call, shape, count), kernlift_min(count, KERNLIFT_CPU_SHARES));
}

KERNLIFT_API void kernlift_declare_row_partials(kernlift_call *call, kernlift_array *partials, size_t element_size,
                                                long long rows) {
    kernlift_declare(call, partials, "partial results", NULL, element_size, KERNLIFT_PARTIALS, NULL);
    partials->end = rows;
    partials->is_by_row = 1;
}

static inline kernlift_array *kernlift_find_partials(const kernlift_call *call) {
    kernlift_array *array = call->arrays;
    while (array && (array->direction != KERNLIFT_PARTIALS || array->is_by_row)) array = array->next;
    return array;
}

/* The partial results of the launch that has been chosen, if a second kernel is to combine them. A few take no longer to fetch than one. */
static inline kernlift_array *kernlift_partials_to_total(const kernlift_call *call) {
    kernlift_array *partials = kernlift_find_partials(call);
    return partials && partials->has_total && partials->end > 8 ? partials : NULL;
}

static inline void kernlift_count_launch(const kernlift_call *call, const long long counts[3]) {
    kernlift_count_for_call(call, KERNLIFT_TIMES, 1, NULL);
    kernlift_count_for_call(call, KERNLIFT_THREADS, (unsigned long long)counts[0] * (unsigned long long)counts[1] * (unsigned long long)counts[2], NULL);
}

KERNLIFT_API void kernlift_trace_launch(const kernlift_call *call, const long long counts[3],
                                        const long long group[3]) {
    kernlift_trace(call, "launch %lld x %lld x %lld threads in groups of %lld x %lld x %lld", counts[0], counts[1],
                   counts[2], group[0], group[1], group[2]);
    kernlift_count_launch(call, counts);
}

/* Checks a grid against the iterations and the partial results, and reports it. */
static inline int kernlift_accept_grid(kernlift_call *call, const long long counts[3], const kernlift_geometry *grid,
                                       int is_chunked) {
    kernlift_array *partials = kernlift_find_partials(call);
    if (counts[0] < 1 || counts[1] < 1 || counts[2] < 1) return kernlift_fail(call, "the launch would be empty");
    if (partials && (counts[1] > 1 || counts[2] > 1 || grid->groups[0] > partials->end))
        return kernlift_fail(call, "the launch does not match its partial results");
    if (call->most_threads && (grid->groups[0] < 1 || counts[1] * counts[2] > 1)) kernlift_fail(call, "the launch does not match its work areas");
    if (!kernlift_ok(call)) return 0;
    if (call->most_threads) call->most_threads = grid->groups[0] * grid->group[0];
    if (partials) {
        partials->end = grid->groups[0];
        partials->host.size = (size_t)partials->end * partials->element_size;
    }
    if (is_chunked) kernlift_count_launch(call, counts);
    if (is_chunked)
        kernlift_trace(call, "launch %lld x %lld x %lld threads in %lld x %lld x %lld chunks", counts[0], counts[1],
                       counts[2], grid->groups[0], grid->groups[1], grid->groups[2]);
    else
        kernlift_trace_launch(call, counts, grid->group);
    return 1;
}

/* The most threads that a group may have, of `limit`. A driver may run them all on the stack of one of the host's. */
static inline long long kernlift_threads_that_fit(kernlift_call *call, long long limit, size_t least_stack) {
    size_t stack = 1 << 20;
    if (call->private_size <= 0) return limit;
#ifndef _WIN32
    pthread_attr_t defaults;
    if (pthread_attr_init(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &stack);
        pthread_attr_destroy(&defaults);
    }
#endif
    stack = stack < least_stack ? least_stack : stack > 8 << 20 ? 8 << 20 : stack;
    limit = kernlift_min(limit, (long long)((double)stack / 2 / call->private_size));
    if (limit < 1) kernlift_fail(call, "the local arrays do not fit a thread's stack");
    return kernlift_max(limit, 1);
}

/* The grid for a CPU. Its groups have one thread, so that the driver compiles the kernel once for all
 * sizes. There are a few for each core, and rows are only cut if there are too few of them. */
static inline int kernlift_choose_chunks(kernlift_call *call, int shape, const long long counts[3], long long cores,
                                         kernlift_geometry *grid) {
    long long wanted = KERNLIFT_CPU_SHARES;
    kernlift_threads_that_fit(call, 1, 0);
    if (kernlift_find_partials(call)) {
        /* A chunk costs as much as a few thousand operations. */
        if (call->work > 0 && call->work < 4096.0 * KERNLIFT_CPU_SHARES) wanted = kernlift_max(16, (long long)(call->work / 4096));
    } else {
        const kernlift_tuned *tuned = kernlift_tuned_shape(call, "chunks");
        wanted = (tuned ? tuned->x : 8) * cores;
        /* Narrow strips would read only a little of each row that they pass. */
        if (!tuned && (shape & KERNLIFT_IN_STRIPS) && counts[1] * counts[2] == 1)
            wanted = kernlift_min(wanted, kernlift_max(2 * cores, counts[0] / 1024));
    }
    if (call->most_threads) wanted = kernlift_min(wanted, call->most_threads);
    for (int at = 2; at >= 0; at--) {
        grid->group[at] = 1;
        grid->groups[at] = kernlift_max(1, kernlift_min(counts[at], wanted));
        wanted = kernlift_ceil_div(wanted, grid->groups[at]);
    }
    return kernlift_accept_grid(call, counts, grid, 1);
}

/* Chooses a work group's size in x, y and z, within `limit` in all and `limits` in each. It picks
 * from few shapes, because some drivers compile a kernel again for each. */
static inline void kernlift_choose_group(long long threads, const long long counts[3], long long limit,
                                         const long long limits[3], long long group[3]) {
    const int linear = counts[1] == 1 && counts[2] == 1;
    while (threads > limit && threads > 1) threads /= 2;

    group[0] = linear || counts[0] >= 4 * threads ? threads : counts[0] > 8 ? 32 : counts[0] > 1 ? 8 : 1;
    group[0] = kernlift_min(group[0], kernlift_min(threads, limits[0]));
    threads /= group[0];
    group[1] = counts[1] == 1 ? 1 : counts[2] == 1 || counts[1] >= threads ? threads : 4;
    group[1] = kernlift_min(group[1], kernlift_min(threads, limits[1]));
    group[2] = counts[2] == 1 ? 1 : kernlift_min(threads / group[1], limits[2]);
}

/* Replaces a group's size by the one that tuning found, if the device can run that. */
static inline void kernlift_tune_group(kernlift_call *call, const long long counts[3], long long limit,
                                       const long long limits[3], long long group[3]) {
    const int second = counts[1] > 1 ? 1 : counts[2] > 1 ? 2 : 0;
    const kernlift_tuned *tuned = kernlift_tuned_shape(call, second ? "plane" : "line");
    long long wanted[3] = {1, 1, 1};
    if (!tuned) return;
    wanted[0] = tuned->x;
    wanted[second] *= tuned->y;
    if (tuned->x * tuned->y <= limit && wanted[0] <= limits[0] && wanted[second] <= limits[second])
        memcpy(group, wanted, sizeof wanted);
}

static inline void kernlift_weigh_threads(kernlift_call *call, double threads); /* policy.h */

/* The grid for a GPU, whose groups may have `limit` threads in all and `limits` along each axis. */
static inline int kernlift_choose_grid(kernlift_call *call, int shape, const long long counts[3], long long limit,
                                       const long long limits[3], kernlift_geometry *grid) {
    long long *group = grid->group;
    limit = kernlift_threads_that_fit(call, limit, 2 << 20);
    if ((shape & KERNLIFT_BY_ANY & ~KERNLIFT_BY_AXES) || kernlift_find_partials(call)) {
        group[0] = shape & KERNLIFT_BY_SQUARES ? KERNLIFT_SQUARE_OF(call->unit.group) : call->unit.group;
        group[1] = shape & KERNLIFT_BY_SQUARES ? KERNLIFT_SQUARE_OF(call->unit.group) : 1;
        group[2] = 1;
        if (group[0] * group[1] > limit || group[0] > limits[0] || group[1] > limits[1])
            kernlift_fail(call, "the device cannot run this kernel in groups of %lld", group[0] * group[1]);
    } else {
        kernlift_choose_group(call->unit.group, counts, limit, limits, group);
        kernlift_tune_group(call, counts, limit, limits, group);
    }
    for (int at = 0; at < 3; at++) grid->groups[at] = kernlift_ceil_div(counts[at], kernlift_group_span(shape, at, group[at]));
    if (shape & (KERNLIFT_BY_SHARES | KERNLIFT_BY_RUNS)) grid->groups[0] = kernlift_gpu_shares(call, shape, counts[0]);
    if (call->most_threads) grid->groups[0] = kernlift_min(grid->groups[0], call->most_threads / group[0]);
    if (shape & KERNLIFT_BY_ANY) kernlift_weigh_threads(call, (double)counts[0] * (double)counts[1] * (double)counts[2]);
    return kernlift_accept_grid(call, counts, grid, 0);
}

#endif
