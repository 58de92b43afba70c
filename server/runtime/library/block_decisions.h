/* kernlift runtime: where `auto` runs a block, and each of its steps. */
#ifndef KERNLIFT_BLOCK_DECISIONS_H
#define KERNLIFT_BLOCK_DECISIONS_H

#include "prospects.h"
#include "threads.h"

/* Whether a block's steps start the driver, whatever their own times. If counts say so, all later calls of its thread may. */
static inline int kernlift_is_block_due(const kernlift_block *block) {
    const double limit = KERNLIFT_START_WORK(&block->call), in_copy = KERNLIFT_HAS_SLOW_COPY ? limit / 8 : limit;
    double *counted = &kernlift_progress_1.counted;
    if (block->account.is_exact) return block->account.is_due || (KERNLIFT_HAS_SLOW_COPY && block->account.work >= in_copy);
    if (block->call.work >= limit || *counted >= in_copy) *counted = kernlift_most(*counted, limit);
    return *counted >= limit;
}

/* Whether a block's steps go to one side together, as each change of side would move their data. */
static inline int kernlift_is_joint(const kernlift_block *block) {
    return !kernlift_device_driver()->shares_memory || block->distribution_count > 0 || (block->windows && block->account.is_exact);
}

/* Ends the lap of a block's last step. Returns whether the block has turned out to lose by the device. */
static inline int kernlift_end_step_lap(kernlift_account *account, double now) {
    const kernlift_lap lap = account->step;
    const int is_warm = lap.timing && lap.timing->device_laps > 0;
    const double seconds = kernlift_end_lap(&account->step, now);
    const double on_cpu = lap.timing && lap.side == KERNLIFT_DEVICE_SIDE ? kernlift_cpu_rate(&lap.timing->note) * lap.work : seconds;
    const int loses = is_warm && lap.side == KERNLIFT_DEVICE_SIDE && kernlift_keeps_losing(account, on_cpu, seconds);
    account->on_cpu += on_cpu;
    account->saved += on_cpu - seconds;
    account->busy = 0;
    return loses;
}

/* Leaves a block's steps to the CPU, until it has done many times the work so far. */
static inline void kernlift_suspend(kernlift_block *block) {
    kernlift_account *account = &block->account;
    kernlift_synchronise(&block->call);
    kernlift_evict_block(block);
    account->resumes_at = 32 * account->work;
    account->moved = account->balance = 0;
    account->losses = 0;
}

static inline const char *kernlift_judge_step(const kernlift_call *call, const kernlift_case *found) {
    const kernlift_block *block = call->block;
    const int is_timed = block->account.is_exact && !KERNLIFT_HAS_SLOW_COPY, is_due = kernlift_is_block_due(block);
    const int is_ready = kernlift_is_running() && !kernlift_must_compile(call, found);
    if (block->account.work < block->account.resumes_at) return is_timed ? KERNLIFT_SLOWER : KERNLIFT_TOO_MUCH_COPYING;
    if (!is_timed && !is_due) return KERNLIFT_TOO_EARLY;
    if (is_timed && !block->windows && kernlift_recall_refusal(found)) return kernlift_recall_refusal(found);
    if (!is_ready) return is_due ? NULL : kernlift_objection_by_time(call, found);
    return call->decision.is_exact && !KERNLIFT_HAS_SLOW_COPY && !kernlift_is_joint(block) ? kernlift_objection_by_time(call, found) : NULL;
}

/* Keeps the kernels that a CPU device has queued out of the lap that has just begun, or else marks that lap. */
static inline void kernlift_clear_lap(kernlift_call *call) {
    kernlift_account *account = &call->block->account;
    double waited;
    if (call->block->being_used.count == 0) return;
    account->step.is_queued = call->decision.may_queue;
    if (call->decision.may_queue) return;
    call->decision.breaks_queue = 1;
    kernlift_drain(call->block);
    waited = kernlift_now() - account->step.started;
    account->step.started += waited;
    account->saved -= waited;
}

static inline const char *kernlift_objection_to_step(kernlift_call *call) {
    kernlift_block *block = call->block;
    kernlift_account *account = &block->account;
    const char *objection;
    kernlift_case found;
    int loses;
    call->decision.is_deferred = 1;
    /* One that may find its data on the device is judged once its ranges are known. */
    if (call->work < KERNLIFT_MIN_LAUNCH(call->unit.min_work)) return block->windows ? NULL : KERNLIFT_TOO_LITTLE;
    account->work += call->work;
    if (!account->is_exact) kernlift_count_work(call);
    kernlift_lock();
    loses = kernlift_end_step_lap(account, kernlift_now());
    kernlift_unlock();
    if (block->windows && kernlift_is_joint(block) && !KERNLIFT_HAS_SLOW_COPY && (account->is_exact ? loses : kernlift_copies_too_much(block)))
        kernlift_suspend(block);

    kernlift_lock();
    if (!kernlift_open_case(&found, call)) {
        kernlift_unlock();
        return "the host is out of memory";
    }
    /* A block's estimate is of its longest course, which it may break off. */
    if (block->call.work > account->work) found.ahead = account->on_cpu * kernlift_least(block->call.work / account->work - 1, 9);
    objection = kernlift_judge_step(call, &found);
    if (objection) kernlift_ask_for_kernel(call, &found);
    account->is_judged |= !objection || kernlift_has_lost(&found.timing->note);
    /* Unless its ranges are known, the block has to let go of all that it holds and recalls. */
    call->decision.is_deferred = found.timing->slow_checks < KERNLIFT_TRIALS;
    call->decision.may_queue = !objection && !kernlift_wants_device_lap(found.timing, !call->decision.is_exact);
    call->decision.lap = &account->step;
    kernlift_begin_lap(call->decision.lap, found.ledger, found.timing, objection, found.work);
    kernlift_unlock();
    kernlift_clear_lap(call);
    return objection;
}

/* For a step without a kernel, whose checks have passed: returns whether the steps behind it go on, to be timed in its place. */
static inline int kernlift_note_checks(kernlift_call *call) {
    kernlift_lap *lap = call->decision.lap;
    if (call->objection && !call->block->account.is_exact) return kernlift_heed_objection(call);
    if (!lap) return 1;
    call->block->account.work -= call->work;
    kernlift_lock();
    lap->timing->work -= lap->work;
    lap->timing = lap->timing->last.timing = NULL;
    kernlift_unlock();
    return 1;
}

/* Why the original should run in place of an exact block, or NULL. Its steps are only timed against its own copy of their loops. */
static inline const char *kernlift_judge_block(const kernlift_call *call, const kernlift_case *found) {
    kernlift_account *account = &call->block->account;
    const kernlift_note *note = &found->timing->note;
    const double seconds = note->rates[KERNLIFT_CPU_SIDE] * found->work / kernlift_scale(call);
    const char *objection = kernlift_objection_to_start(call, found);
    if (!objection) {
        account->is_due = account->is_judged = kernlift_next_side(found->timing, found->work, 0) == KERNLIFT_DEVICE_SIDE;
        return account->is_due ? NULL : kernlift_has_lost(note) ? KERNLIFT_SLOWER : KERNLIFT_TIMING_CPU;
    }
    if (kernlift_has_lost(note) || (KERNLIFT_HAS_SLOW_COPY && (call->work > 0 || seconds > 0))) return objection;
    /* The driver may become due while it runs, and only a step can name the kernels for the background. */
    if (seconds == 0 || seconds >= KERNLIFT_TRIAL_PATIENCE * found->ledger->run.setup) return NULL;
    return kernlift_may_build_aside(call, found) && kernlift_seconds_for_builder(call, found) > 0 ? NULL : objection;
}

/* Why a block should not start, or NULL. Unless it `may_alternate` with the original, only its steps are timed. */
static inline const char *kernlift_objection_to_block(kernlift_call *call, int may_alternate) {
    kernlift_account *account = &call->block->account;
    kernlift_progress *progress = &kernlift_progress_1;
    const char *objection = NULL;
    kernlift_case found;
    if (!kernlift_has_choice(call)) return NULL;
    if (call->work == 0) return KERNLIFT_TOO_LITTLE;
    if (progress->is_repeated) {
        account->is_due = account->is_judged = progress->was_due;
        account->lap = progress->block;
        return NULL;
    }
    kernlift_lock();
    kernlift_end_lap(&progress->loop, kernlift_now());
    kernlift_end_lap(&progress->block, kernlift_now());
    if (account->is_exact && may_alternate && kernlift_open_case(&found, call)) {
        objection = kernlift_judge_block(call, &found);
        /* Where the block starts, it is its steps that count towards the run. */
        kernlift_begin_lap(&account->lap, objection ? found.ledger : NULL, found.timing, objection, found.work);
        /* Other blocks may start within this one, but not in Java, where it may never be closed. */
        if (objection || KERNLIFT_HAS_SLOW_COPY) progress->block = account->lap;
    }
    progress->was_due = account->is_due;
    kernlift_unlock();
    return objection;
}

/* Times the original, for a block that turns out not to start. */
static inline void kernlift_note_declined_block(kernlift_call *call) {
    kernlift_lap *lap = &call->block->account.lap;
    if (!call->block->account.is_exact && call->work > 0) kernlift_progress_1.counted += call->work;
    if (!lap->timing) return;
    kernlift_lock();
    lap->side = KERNLIFT_CPU_SIDE;
    lap->ledger = kernlift_ledger_of(call);
    kernlift_progress_1.block = lap->timing->last = *lap;
    kernlift_unlock();
}

/* Ends a block's steps. Its own lap goes on until the next block, as it would if the original had run. */
static inline void kernlift_note_block(kernlift_block *block) {
    kernlift_account *account = &block->account;
    kernlift_lap *lap = &account->lap;
    const double now = kernlift_now();
    if (!account->step.timing && !lap->timing) return;
    kernlift_lock();
    kernlift_end_step_lap(account, now);
    if (lap->timing) {
        const double seconds = now - lap->started;
        /* Until the original has been timed, the steps tell what it would take. It may have OpenMP's threads. */
        if (!KERNLIFT_HAS_SLOW_COPY) lap->saved = (seconds + account->saved) / kernlift_team_size(0) - seconds - 1e-9;
        kernlift_guess_from(lap, now);
        kernlift_progress_1.block = *lap;
        if (!account->is_judged) kernlift_progress_1.block.timing = NULL;
        lap->timing->last = kernlift_progress_1.block;
    }
    kernlift_unlock();
}

#endif
