/* kernlift runtime: steps that a block does not wait for, although their kernels work in the host's own memory.
 * It waits once its host code comes to some of that, which it hears of as it would for a GPU. */
#ifndef KERNLIFT_QUEUED_STEPS_H
#define KERNLIFT_QUEUED_STEPS_H

#include "capacity.h"

/* Whether nothing but a kernel touches an array of a step that could be queued, or else the block hears of that. */
static inline int kernlift_may_stay_in_use(const kernlift_array *array) {
    if (kernlift_is_watched(array) || array->host.segment_count == 0) return 1;
    if (kernlift_has_rows(array)) return array->direction == KERNLIFT_IN;
    return kernlift_may_share(array) && !array->is_backed_up && (!array->table || array->rows.shortest > 8) &&
           kernlift_is_tracked(array->call->block, kernlift_hull_of(array));
}

/* A block of Java may be given up at any point. */
static inline int kernlift_may_queue(const kernlift_call *call) {
#ifdef KERNLIFT_RECOVER
    return (void)call, 0;
#else
    if (!call->block || !kernlift_shares_memory(call) || call->block->distribution_count > 0) return 0;
    if (kernlift_is_auto(call) && !call->decision.may_queue) return 0;
    if (call->flag || call->may_roll_back || call->launches > 1 || !kernlift_fits(call)) return 0;
    for (const kernlift_array *array = call->arrays; array; array = array->next)
        if (!kernlift_may_stay_in_use(array)) return 0;
    return 1;
#endif
}

static inline void kernlift_note_queued(kernlift_call *call) {
    kernlift_block *block = call->block;
    if (!call->queues || !call->defers || !call->enqueued || block->call.pending_count == 0) return;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        if (!array->device.in_place) continue;
        kernlift_add_interval(&block->being_used, kernlift_hull_of(array));
        if (kernlift_is_written(array)) kernlift_add_interval(&block->being_written, kernlift_hull_of(array));
    }
}

#endif
