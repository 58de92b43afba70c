/* kernlift runtime: the start and the end of a launcher. Between them it declares its arrays and
 * their ranges (call.h, rows.h, conflicts.h), uploads them (parts.h) and launches its kernel. */
#ifndef KERNLIFT_LAUNCHER_H
#define KERNLIFT_LAUNCHER_H

#include "inspection.h"
#include "overflow.h"
#include "parts.h"
#include "readable.h"
#include "rounding.h"
#include "staleness.h"
#include "threads.h"
#include "undo.h"

#ifdef KERNLIFT_VERIFY
#include "verify.h"
#else
#define KERNLIFT_VERIFY_HOOK(launcher)
static inline void kernlift_begin_trial(kernlift_call *call, int exactness) { (void)call, (void)exactness; }
static inline void kernlift_keep_trial(kernlift_call *call) { (void)call; }
#endif

static inline void kernlift_free_call(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_free_array(array);
    free(call->scalars);
    free(call->parts.partials);
    free(call->parts.waiting);
    kernlift_free_memo(call->memo);
}

/* Whether a kernel has changed data that the loop would need if it took over. */
static inline int kernlift_is_committed(const kernlift_call *call) {
    for (const kernlift_array *array = call->arrays; array && call->enqueued; array = array->next)
        if (array->in_place && kernlift_is_written(array) && (array->window || !array->is_output)) return 1;
    return call->parts.has_stored;
}

/* Leaves a block's data where the host's code, or after a failure the loop, expects it. */
static inline void kernlift_end_step(kernlift_call *call) {
    kernlift_collect_waiting(call);
    if (!kernlift_ok(call) && !call->measured) kernlift_release(call->block);
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        if (!kernlift_ok(call) && call->measured) kernlift_hand_over_array(array);
        if (kernlift_ok(call) && array->window && kernlift_is_written(array)) {
            kernlift_interval range = kernlift_range_of(array);
            const kernlift_intervals whole = kernlift_set_of(&range);
            kernlift_note_written(array, &whole);
        }
    }
    if (call->block->windows) kernlift_guard_results(call->block);
}

/* Ends a call and frees what it holds. Returns 1 if the device's results stand, and 0 if the
 * original loop must run. */
static inline int kernlift_finish(kernlift_call *call) {
    if (kernlift_ok(call) && kernlift_download(call) && !call->trial) kernlift_commit(call);
    if (call->launches > 1) kernlift_settle(call);
    if (!kernlift_ok(call) && kernlift_is_committed(call)) kernlift_stop(call);
    if (call->block) kernlift_end_step(call);
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_evict(array);
    if (call->trial) kernlift_keep_trial(call);
    kernlift_free_call(call);
    if (!call->block) kernlift_device_leave();
    if (kernlift_ok(call))
        kernlift_trace(call, "done");
    else
        kernlift_trace(call, "fallback: %s", call->reason);
    kernlift_yield(call);
    return kernlift_ok(call) && !call->trial;
}

static inline void kernlift_reset(kernlift_call *call, const char *launcher, const char *name, kernlift_block *block,
                                  double work) {
    const int saved_errno = errno;
    memset(call, 0, offsetof(kernlift_call, reason));
    kernlift_save_caller(&call->caller);
    call->launcher = launcher;
    call->name = name;
    call->block = block;
    call->work = work;
    call->launches = 1;
    call->trace = kernlift_get_settings()->trace;
    call->saved_errno = saved_errno;
}

/* Starts a call for a loop of roughly `work` operations, as a step of `block` unless that is NULL.
 * Returns 0, with nothing to clean up, if the loop is to stay on the CPU. That answer is cheap, and
 * starts no driver. */
static inline int kernlift_begin_in(const char *launcher, kernlift_call *call, kernlift_block *block, const char *name,
                                    long long iterations, double work, int exactness) {
    if (kernlift_is_trifling(block, work)) return 0;
    kernlift_reset(call, launcher, name, block, work);
    kernlift_begin_trial(call, exactness);
    call->measured = iterations <= 0;
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        call->objection = "KERNLIFT_MODE is cpu";
    else if (iterations <= 0)
        call->objection = "the loop has no iterations";
    else if (!(call->objection = kernlift_objection_to_modes(call, exactness)))
        call->objection = kernlift_objection_to_work(call);

    if (call->objection && !call->trace && !call->trial && !kernlift_holds_any(block)) {
        kernlift_yield(call);
        return 0;
    }
    if (call->objection) kernlift_fail(call, "%s", call->objection);
    return kernlift_check_driver(call) && (block || kernlift_check_sources(call)) ? 1 : kernlift_finish(call);
}

#define kernlift_begin(own, ...) kernlift_begin_in(__func__, own, NULL, __VA_ARGS__)
#define kernlift_begin_step(own, block, ...) kernlift_begin_in((block)->call.launcher, own, block, __VA_ARGS__)

/* Says that the launcher may still decline once the kernel has run, so that it has to work on copies. */
static inline void kernlift_may_retract(kernlift_call *call) { call->retracts = 1; }

/* Says that the work is spread over this many launches, and returns that number. */
static inline long long kernlift_waves(kernlift_call *call, long long count) { return call->launches = count; }

#endif
