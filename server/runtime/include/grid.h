/* kernlift runtime: what the wrapper of a hand-written kernel calls. */
#ifndef KERNLIFT_GRID_H
#define KERNLIFT_GRID_H

#include "call.h"

/* In x, y and z: the threads that are wanted, those in a group, and the groups that hold them. */
typedef struct {
    long long threads[3], block[3], groups[3];
} kernlift_grid;

static inline kernlift_grid kernlift_grid_of(long long x, long long y, long long z, long long block_x,
                                             long long block_y, long long block_z) {
    kernlift_grid grid = {{x, y, z}, {block_x, block_y, block_z}, {0, 0, 0}};
    for (int at = 0; at < 3; at++)
        if (grid.block[at] > 0) grid.groups[at] = kernlift_ceil_div(grid.threads[at], grid.block[at]);
    return grid;
}

/* Starts a call. Returns whether there is anything to launch; a grid of no threads is no error. */
KERNLIFT_API int kernlift_start_in(kernlift_unit unit, kernlift_call *call, const char *name, const kernlift_grid *grid)
    KERNLIFT_SYMBOL(start_in);

/* For a kernel that has no guard against the extra threads of a last group. */
KERNLIFT_API void kernlift_whole_groups(kernlift_call *call, const kernlift_grid *grid, int axis)
    KERNLIFT_SYMBOL(whole_groups);

/* Notes that the kernel uses the elements [first, end). A kernel counts from its buffer's start, so
 * those before `first` travel too. */
KERNLIFT_API void kernlift_uses(kernlift_array *array, long long first, long long end) KERNLIFT_SYMBOL(uses);

/* The size of a group's own array. */
KERNLIFT_API size_t kernlift_shared_bytes(kernlift_call *call, long long count, size_t element_size)
    KERNLIFT_SYMBOL(shared_bytes);

/* Ends a call. Returns its status, and leaves in `reason` why it failed, or nothing. */
KERNLIFT_API int kernlift_end(kernlift_call *call, char reason[KERNLIFT_REASON_SIZE]) KERNLIFT_SYMBOL(end);

#endif
