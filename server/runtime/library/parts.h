/* kernlift runtime: the upload, and the launcher's loop over parts of the iterations.
 *
 * In that loop a launcher narrows its ranges, uploads and launches. There is one part, unless the
 * arrays do not fit the device (split.h) or are distributed over several (spread.h). */
#ifndef KERNLIFT_PARTS_H
#define KERNLIFT_PARTS_H

#include "queued_steps.h"
#include "rare_paths.h"

/* Returns whether there is a part to launch now. */
static inline int kernlift_upload_part(kernlift_call *call) {
    int can_split;
    if (kernlift_is_spread(call)) return kernlift_upload_partition(call);
    if (kernlift_is_split(call)) {
        for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_enter_part(array);
        call->parts.is_too_large = !kernlift_fits(call) || kernlift_is_too_long(call);
        return call->parts.stage == KERNLIFT_IN_PARTS && kernlift_place_all(call);
    }
    if (kernlift_check_ranges(call) && kernlift_heed_objection(call)) kernlift_start_driver(call);
    if (kernlift_ok(call)) kernlift_size_arenas(call, kernlift_memory_limit(call));
    if (kernlift_ok(call)) kernlift_weigh_transfers(call);
    kernlift_check_existence(call);
    if (kernlift_ok(call) && !(call->queues = kernlift_may_queue(call))) kernlift_drain(call->block);
    if (!kernlift_ok(call) || kernlift_begin_spread(call)) return 0;
    can_split = call->parts.stage != KERNLIFT_UNDIVIDED && !call->verification && !call->may_roll_back;
    if (kernlift_fits(call) && !(can_split && kernlift_is_too_long(call))) {
        /* The watchdog takes all the device's data with it, so the loop must be able to take over without them. */
        call->is_risky = kernlift_may_time_out(call);
        call->may_roll_back |= call->is_risky;
        if (call->block && call->rounds == 0 && (call->is_risky || !kernlift_fits_beside_block(call))) kernlift_evict_block(call->block);
        return kernlift_place_all(call);
    }
    if (!can_split) return kernlift_fail_for_memory(call);
    kernlift_divide(call);
    kernlift_begin_parts(call);
    return 0;
}

KERNLIFT_API int kernlift_upload(kernlift_call *call) { return kernlift_upload_part(call) && kernlift_prepare_flag(call); }

KERNLIFT_API int kernlift_next_part(kernlift_call *call, long long count, long long *from, long long *to) {
    kernlift_parts *parts = &call->parts;
    if (!kernlift_ok(call) || parts->stage == KERNLIFT_WHOLE) return 0;
    if (parts->stage == KERNLIFT_IN_PARTS && !kernlift_read_flag(call)) return 0;
    if (parts->stage == KERNLIFT_UNDIVIDED) {
        parts->stage = KERNLIFT_WHOLE;
        parts->count = parts->length = count;
    } else {
        (kernlift_is_spread(call) ? kernlift_advance_spread : kernlift_advance_split)(call);
    }
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        array->part.first = array->part.end = array->part.pitch = array->part.first_column = array->part.end_column = 0;
        array->part.used.count = array->part.written.count = 0;
    }
    *from = parts->from;
    *to = kernlift_min(parts->from + parts->length, count) - 1;
    return kernlift_ok(call) && parts->from < count;
}

#endif
