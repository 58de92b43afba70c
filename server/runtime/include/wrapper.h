/* kernlift runtime: launches a hand-written kernel. Include it after opencl.h or cuda.h. */
#ifndef KERNLIFT_WRAPPER_H
#define KERNLIFT_WRAPPER_H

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
static inline int kernlift_start(kernlift_call *call, const char *name, const kernlift_grid *grid) {
    kernlift_reset(call, NULL, name, NULL, 0);
    /* There is no loop to leave the work to, and a failure leaves the arrays as they were. */
    call->insists = call->retracts = 1;
    call->reason[0] = '\0';
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        return kernlift_fail(call, "KERNLIFT_MODE is cpu, and the kernel runs only on a device");
#ifdef kernlift_wrapper_manifest
    {
        const kernlift_guard *guard = kernlift_judged(kernlift_wrapper_file, kernlift_wrapper_manifest);
        if (guard && guard->is_built_after_edit) return kernlift_fail(call, "%s", guard->objection);
    }
#endif
    for (int at = 0; at < 3; at++) {
        if (grid->block[at] < 1 || grid->block[at] > 65536)
            return kernlift_fail(call, "a group cannot have %lld threads", grid->block[at]);
        if (grid->groups[at] > INT_MAX) return kernlift_fail(call, "%lld threads are too many", grid->threads[at]);
    }
    call->launched = grid->threads[0] < 1 || grid->threads[1] < 1 || grid->threads[2] < 1;
    return !call->launched && kernlift_check_driver(call);
}

/* For a kernel that has no guard against the extra threads of a last group. */
static inline void kernlift_whole_groups(kernlift_call *call, const kernlift_grid *grid, int axis) {
    if (grid->threads[axis] % grid->block[axis] != 0)
        kernlift_fail(call, "the kernel has no guard, so %lld threads must be a multiple of the block size, %lld",
                      grid->threads[axis], grid->block[axis]);
}

/* Notes that the kernel uses the elements [first, end). A kernel counts from its buffer's start, so
 * those before `first` travel too. */
static inline void kernlift_uses(kernlift_array *array, long long first, long long end) {
    if (first >= end) return;
    if (first < 0) kernlift_fail(array->call, "the kernel would use %s[%lld]", array->name, first);
    kernlift_cover(array, 0, end);
    kernlift_range_exists(array);
}

/* The size of a group's own array. */
static inline size_t kernlift_shared_bytes(kernlift_call *call, long long count, size_t element_size) {
    if (count <= INT_MAX / (long long)element_size) return (size_t)kernlift_max(count, 1) * element_size;
    kernlift_fail(call, "%lld elements of shared memory are too many", count);
    return element_size;
}

/* Ends a call. Returns its status, and leaves in `reason` why it failed, or nothing. */
static inline int kernlift_end(kernlift_call *call, char reason[KERNLIFT_REASON_SIZE]) {
    const int trace = call->trace;
    int done;
    if (kernlift_ok(call)) kernlift_download(call);
    if (!kernlift_ok(call)) call->trace = 0;
    done = kernlift_finish(call);
    call->trace = trace;
    if (!done) kernlift_trace(call, "failed: %s", call->reason);
    memcpy(reason, call->reason, KERNLIFT_REASON_SIZE);
    return !done;
}

#ifdef KERNLIFT_CUDA_H
static inline dim3 kernlift_dim3(const long long counts[3]) {
    return dim3((unsigned)counts[0], (unsigned)counts[1], (unsigned)counts[2]);
}
#else
/* Runs a kernel and waits for it. Without `in_groups`, the driver chooses the size of a group. */
static inline void kernlift_launch_grid(kernlift_call *call, kernlift_program *program,
                                        const kernlift_argument *arguments, size_t argument_count,
                                        const kernlift_grid *grid, int in_groups) {
    size_t global[3], local[3];
    kernlift_dispatch dispatch = {program, arguments, argument_count, global, in_groups ? local : NULL};
    for (int at = 0; at < 3; at++) {
        const long long count = grid->groups[at] * grid->block[at];
        if (count > 0xffffffffLL && (kernlift_state(call->device)->address_bits < 64 || sizeof(size_t) < 8))
            kernlift_fail(call, "%lld work items are too many", count);
        global[at] = (size_t)count;
        local[at] = (size_t)grid->block[at];
    }
    if (!kernlift_ok(call) || !kernlift_prepare(call, program)) return;
    if (local[0] * local[1] * local[2] > program->on[call->device].group_limit) {
        kernlift_fail(call, "the device runs this kernel in groups of at most %lld", (long long)program->on[call->device].group_limit);
        return;
    }
    kernlift_trace_launch(call, grid->threads, grid->block);
    kernlift_drive(call, kernlift_dispatch_job, &dispatch);
}
#endif

#endif
