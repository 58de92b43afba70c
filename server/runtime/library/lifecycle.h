/* kernlift runtime: the start and the end of a call. */
#ifndef KERNLIFT_LIFECYCLE_H
#define KERNLIFT_LIFECYCLE_H

#include "inspector.h"
#include "known_ranges.h"
#include "namesakes.h"
#include "parts.h"
#include "readable.h"
#include "row_memos.h"
#include "staleness.h"

#ifdef KERNLIFT_VERIFY
#include "verify.h"
#else
static inline void kernlift_begin_verification(kernlift_call *call) { (void)call; }
static inline void kernlift_keep_verification(kernlift_call *call) { (void)call; }
#endif

static inline void kernlift_free_call(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_free_array(array);
    free(call->bindings);
    free(call->scalars);
    free(call->parts.partials);
    free(call->parts.waiting);
    kernlift_free_memo(call->memo);
}

/* Whether a kernel has changed data that the loop would need if it took over. */
static inline int kernlift_is_committed(const kernlift_call *call) {
    for (const kernlift_array *array = call->arrays; array && call->enqueued; array = array->next)
        if (array->device.in_place && !array->is_put_back && kernlift_is_written(array) && (array->device.window || !array->is_output)) return 1;
    return call->parts.has_stored;
}

/* Leaves a block's data where the host's code, or after a failure the loop, expects it. */
static inline void kernlift_end_step(kernlift_call *call) {
    const int completed = call->block->completed.count;
    kernlift_collect_waiting(call);
    kernlift_note_queued(call);
    if (!kernlift_ok(call) && !call->measured) kernlift_release(call->block);
    /* The other steps go on working in place while this one keeps coming to a rare path. */
    call->block->completed.count = completed;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        if (!kernlift_ok(call) && call->measured) kernlift_hand_over_array(array);
        if (kernlift_ok(call) && array->device.window && kernlift_is_written(array)) kernlift_note_results(array);
    }
    /* A kernel whose results do not count may have left anything behind. */
    for (kernlift_window *window = call->block->windows; window && !kernlift_ok(call); window = window->next)
        if (call->is_taken_back || call->enqueued) window->doubtful.count = 0;
    if (kernlift_ok(call)) kernlift_note_used(call);
    if (call->block->windows || call->block->being_used.count > 0) kernlift_guard_results(call->block);
}

KERNLIFT_API int kernlift_finish(kernlift_call *call) {
    if (kernlift_read_flag(call) && kernlift_download(call) && !call->verification) kernlift_commit(call);
    if (call->launches > 1) kernlift_synchronise(call);
    kernlift_end_flag(call);
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        kernlift_end_before(array, !kernlift_ok(call));
        kernlift_drop_narrower(array);
    }
    if (!kernlift_ok(call) && kernlift_is_committed(call)) kernlift_stop(call);
    if (call->block) kernlift_end_step(call);
    kernlift_keep_rows(call);
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_evict(array);
    if (call->verification) kernlift_keep_verification(call);
    kernlift_free_call(call);
    kernlift_note_outcome(call);
    if (kernlift_ok(call))
        kernlift_trace(call, "done");
    else
        kernlift_trace_fallback(call, call->reason);
    kernlift_restore_thread(call);
    return kernlift_ok(call) && !call->verification;
}

static inline void kernlift_reset(kernlift_call *call, kernlift_unit unit, const char *launcher, const char *name,
                                  kernlift_block *block, double work) {
    const int saved_errno = errno;
    memset(call, 0, offsetof(kernlift_call, reason));
    kernlift_save_caller(&call->caller);
    call->unit = unit;
    call->launcher = launcher;
    call->name = name;
    call->block = block;
    call->work = work;
    call->launches = 1;
    call->trace = kernlift_get_settings()->trace;
    call->saved_errno = saved_errno;
}

KERNLIFT_API int kernlift_begin_call(kernlift_unit unit, const char *launcher, kernlift_call *call, kernlift_block *block,
                                     const char *name, long long iterations, double work, int exactness) {
    kernlift_reset(call, unit, launcher, name, block, work);
    call->is_exact = exactness == KERNLIFT_EXACT || exactness == KERNLIFT_INTEGRAL;
    kernlift_begin_verification(call);
    call->measured = iterations <= 0;
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        call->objection = "KERNLIFT_MODE is cpu";
    else if (iterations <= 0)
        call->objection = KERNLIFT_NO_ITERATIONS;
    else if (!(call->objection = kernlift_objection_to_names()) && !(call->objection = kernlift_objection_to_modes(call, exactness)))
        call->objection = kernlift_objection_to_work(call, exactness);

    if (call->objection && (call->decision.introduces || (call->decision.is_deferred && kernlift_holds_any(block)))) return 1;
    if (call->objection && !call->trace && !call->verification && !kernlift_holds_any(block)) {
        kernlift_restore_thread(call);
        return 0;
    }
    if (call->objection) kernlift_fail(call, "%s", call->objection);
    return kernlift_check_driver(call) && (block || kernlift_check_sources(call)) ? 1 : kernlift_finish(call);
}

#endif
