/* kernlift runtime: the calls of hand-written kernels. */
#ifndef KERNLIFT_WRAPPERS_H
#define KERNLIFT_WRAPPERS_H

#include "lifecycle.h"

KERNLIFT_API int kernlift_start_in(kernlift_unit unit, kernlift_call *call, const char *name, const kernlift_grid *grid) {
    kernlift_reset(call, unit, NULL, name, NULL, 0);
    /* There is no loop to leave the work to, and a failure leaves the arrays as they were. */
    call->is_forced = call->may_roll_back = 1;
    call->reason[0] = '\0';
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        return kernlift_fail(call, "KERNLIFT_MODE is cpu, and the kernel runs only on a device");
    if (kernlift_objection_to_names()) return kernlift_fail(call, "%s", kernlift_objection_to_names());
    if (unit.manifest) {
        const kernlift_guard *guard = kernlift_judged(unit.source, unit.manifest, unit.is_synced);
        if (guard && guard->is_built_after_edit) return kernlift_fail(call, "%s", guard->objection);
    }
    for (int at = 0; at < 3; at++) {
        if (grid->block[at] < 1 || grid->block[at] > 65536)
            return kernlift_fail(call, "a group cannot have %lld threads", grid->block[at]);
        if (grid->groups[at] > INT_MAX) return kernlift_fail(call, "%lld threads are too many", grid->threads[at]);
    }
    call->launched = grid->threads[0] < 1 || grid->threads[1] < 1 || grid->threads[2] < 1;
    return !call->launched && kernlift_check_driver(call);
}

KERNLIFT_API void kernlift_whole_groups(kernlift_call *call, const kernlift_grid *grid, int axis) {
    if (grid->threads[axis] % grid->block[axis] != 0)
        kernlift_fail(call, "the kernel has no guard, so %lld threads must be a multiple of the block size, %lld",
                      grid->threads[axis], grid->block[axis]);
}

KERNLIFT_API void kernlift_uses(kernlift_array *array, long long first, long long end) {
    if (first >= end) return;
    if (first < 0) kernlift_fail(array->call, "the kernel would use %s[%lld]", array->name, first);
    kernlift_cover(array, 0, end);
    kernlift_range_exists(array);
}

KERNLIFT_API size_t kernlift_shared_bytes(kernlift_call *call, long long count, size_t element_size) {
    if (count <= INT_MAX / (long long)element_size) return (size_t)kernlift_max(count, 1) * element_size;
    kernlift_fail(call, "%lld elements of shared memory are too many", count);
    return element_size;
}

KERNLIFT_API int kernlift_end(kernlift_call *call, char reason[KERNLIFT_REASON_SIZE]) {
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

#endif
