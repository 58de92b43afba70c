/* kernlift runtime: where KERNLIFT_MODE=auto runs a loop, a block or a step.
 *
 * A kernel that is exact goes to the side that is faster by the clock. Any other would make a program's results hang
 * on that, so only the work that its thread has counted, and the limits of policy.h, decide. */
#ifndef KERNLIFT_DECISIONS_H
#define KERNLIFT_DECISIONS_H

#include "block_decisions.h"

/* What a launch takes more than it would in a queue, as the device's threads have to be woken. */
#define KERNLIFT_WAITING_SECONDS 3e-5

/* Whether a call or a block that has been let start is about to use the driver. */
static inline int kernlift_would_start(const kernlift_call *call) {
    return !kernlift_is_auto(call) || !call->block || call->work < 0 || call->work >= KERNLIFT_START_WORK(call) || kernlift_is_block_due(call->block);
}

static inline const char *kernlift_objection_to_loop(kernlift_call *call) {
    kernlift_lap *lap = &kernlift_progress_1.loop;
    const char *objection;
    kernlift_case found;
    if (call->work < call->unit.min_work) return KERNLIFT_TOO_LITTLE;
    call->decision.lap = lap;
    if (kernlift_progress_1.is_repeated) return NULL;
    if (!call->decision.is_exact) kernlift_count_work(call);
    kernlift_lock();
    kernlift_end_lap(lap, kernlift_now());
    if (!kernlift_open_case(&found, call)) {
        objection = "the host is out of memory";
    } else {
        objection = kernlift_recall_refusal(&found);
        if (!objection && call->decision.is_exact) objection = kernlift_objection_by_time(call, &found);
        if (!call->decision.is_exact && kernlift_progress_1.counted < KERNLIFT_START_WORK(call)) objection = KERNLIFT_TOO_EARLY;
        if (objection) kernlift_ask_for_kernel(call, &found);
        kernlift_begin_lap(lap, found.ledger, found.timing, objection, found.work);
    }
    kernlift_unlock();
    return objection;
}

/* Whether the program's own code computes as a kernel does. */
static inline int kernlift_rounds_as_written(const kernlift_call *call) { return !call->unit.is_fast_math && !kernlift_host_fuses(); }

/* Why a call should stay on the CPU, or NULL. */
static inline const char *kernlift_objection_to_work(kernlift_call *call, int exactness) {
    const char *objection;
    if (!kernlift_has_choice(call)) return NULL;
    call->decision.is_exact = exactness == KERNLIFT_INTEGRAL || (exactness == KERNLIFT_EXACT && kernlift_rounds_as_written(call));
    if (!call->block) return kernlift_objection_to_loop(call);
    objection = kernlift_objection_to_step(call);
    call->decision.began_at = kernlift_now();
    call->decision.earlier_busy = call->block->account.busy;
    return objection;
}

/* Takes note of how a call has gone. */
static inline void kernlift_note_outcome(kernlift_call *call) {
    const kernlift_decision *decision = &call->decision;
    kernlift_lap *lap = decision->lap;
    kernlift_timing *timing = lap ? lap->timing : NULL, *launcher;
    double on_cpu;
    if (decision->began_at > 0) {
        call->block->account.busy = decision->earlier_busy + kernlift_now() - decision->began_at - call->setup_seconds;
        kernlift_leave_out(&call->block->account, call->setup_seconds);
    }
    if (!timing) return;
    kernlift_lock();
    on_cpu = kernlift_cpu_rate(&timing->note) * lap->work;
    if (!call->block) lap->started += call->setup_seconds;
    if (decision->breaks_queue && call->enqueued) lap->started += kernlift_least(KERNLIFT_WAITING_SECONDS, (kernlift_now() - lap->started) / 2);
    lap->in_launcher = kernlift_now() - lap->started;
    /* A first launch that loses this much without having compiled needs no second. */
    if (!call->block && timing->device_laps == 0 && timing->note.samples[KERNLIFT_CPU_SIDE] > 0 && call->setup_seconds < KERNLIFT_COMPILE_SECONDS / 4 &&
        lap->in_launcher > 1.25 * on_cpu + 0.05 && lap->side == KERNLIFT_DEVICE_SIDE)
        timing->note.trials = KERNLIFT_TRIALS;
    lap->is_queued |= call->queues;
    if (decision->refusal) lap->side = KERNLIFT_CPU_SIDE;
    timing->last = *lap;
    if (decision->checked_at > 0) timing->slow_checks = decision->checked_at - decision->began_at > on_cpu / 4 ? timing->slow_checks + 1 : 0;
    /* A step's copies may pay later in its block. */
    if (decision->refusal && !(call->block && strcmp(decision->refusal, KERNLIFT_TOO_MUCH_COPYING) == 0)) {
        timing->refusal = decision->refusal;
        timing->refused_work = call->work;
        timing->note.trials = KERNLIFT_TRIALS;
    }
    launcher = kernlift_find_timing(lap->ledger, kernlift_hash_string(lap->ledger->surroundings, call->launcher));
    if (launcher && !launcher->is_loaded && call->enqueued) {
        launcher->note.is_built = launcher->is_loaded = launcher->is_changed = 1;
        lap->ledger->setup += call->setup_seconds;
        lap->ledger->elapsed = kernlift_most(0, lap->ledger->elapsed - KERNLIFT_PATIENCE * call->setup_seconds);
    }
    kernlift_unlock();
}

#endif
