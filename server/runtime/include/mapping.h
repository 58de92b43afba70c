/* kernlift runtime: how a kernel's iterations map to threads and devices. */
#ifndef KERNLIFT_MAPPING_H
#define KERNLIFT_MAPPING_H

#include "call.h"

/* How a kernel finds its iterations. With none of these, it has one for each thread on any device. */
enum {
    KERNLIFT_BY_AXES = 1 << 8,    /* a thread for each iteration, but on a CPU for each chunk */
    KERNLIFT_BY_TILES = 1 << 9,   /* the same, in groups of exactly the size of a tile */
    KERNLIFT_BY_SQUARES = 1 << 10, /* the same, with square tiles */
    KERNLIFT_BY_SHARES = 1 << 11, /* each group has a run of iterations, over which its threads stride */
    KERNLIFT_BY_RUNS = 1 << 12,   /* each thread has a run of iterations, which keeps their order */
    KERNLIFT_BY_ANY = 31 << 8,
    KERNLIFT_BY_BANDS = KERNLIFT_BY_TILES | 1 << 19, /* a group has fewer iterations than threads, which fetch their rows */
    KERNLIFT_BY_BOXES = KERNLIFT_BY_TILES | 1 << 18, /* a group has a box of iterations, over which its threads stride */
    KERNLIFT_IN_STRIPS = 1 << 13 /* added to a shape: on a CPU, neighbours along x go through inner loops together */
};

/* Added to a shape: on a GPU, each thread has this many iterations along x and along y, up to 16. */
#define KERNLIFT_POINTS(x, y) (((x) - 1) << 20 | ((y) - 1) << 24)
#define KERNLIFT_BY_AXES_OF(x, y) (KERNLIFT_BY_AXES | KERNLIFT_POINTS(x, y))
#define KERNLIFT_BY_SHARES_OF(points) (KERNLIFT_BY_SHARES | KERNLIFT_POINTS(points, 1))
#define KERNLIFT_BY_SQUARES_OF(points) (KERNLIFT_BY_SQUARES | KERNLIFT_POINTS(points, points))

/* The sides of a box are powers of two: up to 1,024 along x, and up to 128 along y and z. */
#define KERNLIFT_LOG2(side) (((side) & 0xaaa ? 1 : 0) | ((side) & 0xccc ? 2 : 0) | ((side) & 0x0f0 ? 4 : 0) | ((side) & 0xf00 ? 8 : 0))
#define KERNLIFT_BY_BOXES_OF(x, y, z) (KERNLIFT_BY_BOXES | KERNLIFT_LOG2(x) << 20 | KERNLIFT_LOG2(y) << 24 | KERNLIFT_LOG2(z) << 28)

/* The iterations of a band. */
#define KERNLIFT_BAND_OF(group) ((group) < 32 ? (group) : 32)
#define KERNLIFT_BAND KERNLIFT_BAND_OF(KERNLIFT_GROUP)

/* The side of a square of threads. */
#define KERNLIFT_SQUARE_OF(group) ((group) >= 128 ? 16 : (group) >= 64 ? 8 : (group) >= 16 ? 4 : 2)
#define KERNLIFT_SQUARE KERNLIFT_SQUARE_OF(KERNLIFT_GROUP)

/* Makes room for each work group's share of the reductions. The launch trims it to the groups that it has. */
KERNLIFT_API void kernlift_declare_partials(kernlift_call *call, kernlift_array *partials, size_t element_size,
                                            int shape, long long count) KERNLIFT_SYMBOL(declare_partials);

/* Makes room for the reductions of each row of a wavefront, which go on from wave to wave. */
KERNLIFT_API void kernlift_declare_row_partials(kernlift_call *call, kernlift_array *partials, size_t element_size,
                                                long long rows) KERNLIFT_SYMBOL(declare_row_partials);

/* The downloaded elements of an array of partial results. */
static inline const void *kernlift_results(const kernlift_array *array) { return array->host.staged; }

/* The rows that have an iteration in a wave: number `wave - skew * row` of their `columns`. */
static inline long long kernlift_first_row(long long wave, long long skew, long long columns) {
    return skew > 0 && wave >= columns ? (wave - columns) / skew + 1 : 0;
}

static inline long long kernlift_end_row(long long wave, long long skew, long long rows) {
    return skew > 0 ? kernlift_min(rows, wave / skew + 1) : rows;
}

/* Says that the work is spread over this many launches, and returns that number. */
static inline long long kernlift_waves(kernlift_call *call, long long count) { return call->launches = count; }

/* Says how many bytes of arrays each of an OpenCL kernel's threads has to itself. */
static inline void kernlift_has_private(kernlift_call *call, double size) { call->private_size = size; }

/* Says that an OpenCL kernel has a loop that does little but update floats atomically, which a CPU's cores take turns at. */
KERNLIFT_API void kernlift_weigh_atomics(kernlift_call *call) KERNLIFT_SYMBOL(weigh_atomics);

KERNLIFT_API void kernlift_trace_launch(const kernlift_call *call, const long long counts[3], const long long group[3])
    KERNLIFT_SYMBOL(trace_launch);

/* Gives the first and the last of the `count` iterations that come next. Returns 0 when there are none. */
KERNLIFT_API int kernlift_next_part(kernlift_call *call, long long count, long long *from, long long *to)
    KERNLIFT_SYMBOL(next_part);

/* Says that a step's iterations may run on different devices. */
static inline void kernlift_may_spread(kernlift_call *call) { call->parts.may_spread = 1; }

/* Says that iteration `k` goes with the element `first + k * stride`, in rows of `period` elements if
 * that is not 0. The first such array that is distributed decides. */
KERNLIFT_API void kernlift_goes_with(const kernlift_array *array, long long first, long long stride, long long period)
    KERNLIFT_SYMBOL(goes_with);

/* Says that the current part writes [first, end), and besides that only what other such calls name. */
KERNLIFT_API void kernlift_narrow_writes(kernlift_array *array, long long first, long long end)
    KERNLIFT_SYMBOL(narrow_writes);

/* The same for the columns that it uses, in rows of `pitch` elements. */
KERNLIFT_API void kernlift_narrow_columns(kernlift_array *array, long long pitch, long long first, long long end)
    KERNLIFT_SYMBOL(narrow_columns);

#endif
