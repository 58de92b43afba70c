/* kernlift runtime: the limits of KERNLIFT_MODE=auto that rest on counts, and so are the same in every run.
 * Work is counted in operations, of which a CPU does at most about five in a nanosecond. */
#ifndef KERNLIFT_POLICY_H
#define KERNLIFT_POLICY_H

#include "residence.h"

/* Starting a driver and compiling take tenths of a second. This much work earns that back. */
#define KERNLIFT_START_WORK(call) ((call)->unit.min_work * 2000)
/* This many threads of a GPU do what one core does. */
#define KERNLIFT_THREADS_FOR_A_CORE 32

#define KERNLIFT_OVERRIDE " (KERNLIFT_MODE=device overrides this)"
#define KERNLIFT_TOO_LITTLE "too little work to pay for a launch" KERNLIFT_OVERRIDE
#define KERNLIFT_TOO_EARLY "too little work so far to pay for starting the device" KERNLIFT_OVERRIDE
#define KERNLIFT_TOO_MUCH_COPYING "copying would take longer than the loop" KERNLIFT_OVERRIDE
#define KERNLIFT_TOO_NARROW "too few threads for a GPU" KERNLIFT_OVERRIDE
#define KERNLIFT_TOO_ATOMIC "a CPU device would spend its time on atomic updates of floats" KERNLIFT_OVERRIDE

static inline int kernlift_is_auto(const kernlift_call *call) {
    return kernlift_get_settings()->mode == KERNLIFT_MODE_AUTO && !call->is_forced && !call->verification && call->unit.min_work > 0;
}

static inline void kernlift_refuse(kernlift_call *call, const char *refusal) {
    if (kernlift_ok(call)) call->decision.refusal = refusal;
    kernlift_fail(call, "%s", refusal);
}

/* Fails a call that was only let start so that its ranges are known. Returns whether it is still good. */
static inline int kernlift_heed_objection(kernlift_call *call) {
    if (!call->objection || !kernlift_ok(call)) return kernlift_ok(call);
    call->decision.checked_at = kernlift_now();
    return kernlift_fail(call, "%s", call->objection);
}

/* The work that a block still has. One that has passed its estimate may go on for as long again. */
static inline double kernlift_work_ahead(const kernlift_block *block) {
    return block->call.work >= block->account.work ? block->call.work - block->account.work : block->account.work;
}

/* Before the driver has started, this only takes note. */
KERNLIFT_API void kernlift_weigh_atomics(kernlift_call *call) {
    const int is_known = KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING;
    call->has_busy_atomics = 1;
    if (kernlift_ok(call) && kernlift_is_auto(call) && is_known && kernlift_device_driver()->shares_memory) kernlift_refuse(call, KERNLIFT_TOO_ATOMIC);
}

/* Fails a call whose ranges are known if it does not pay. A link moves about a byte while a CPU does an operation. */
static inline void kernlift_weigh_transfers(kernlift_call *call) {
    const kernlift_block *block = call->block;
    const int shares_memory = kernlift_device_driver()->shares_memory;
    double bytes = 0, written = 0, work = call->work, least = KERNLIFT_MIN_LAUNCH(call->unit.min_work);
    int is_resident = 0;
    if (call->has_busy_atomics) kernlift_weigh_atomics(call);
    if (!kernlift_is_auto(call) || !kernlift_ok(call)) return;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        const int both_ways = array->direction == KERNLIFT_INOUT || array->direction == KERNLIFT_UPDATE;
        if (!kernlift_is_watched(array)) bytes += (double)array->host.size * (1 + both_ways);
        if (!kernlift_is_watched(array) && kernlift_is_written(array)) written += (double)array->host.size;
        for (const kernlift_window *window = block ? block->windows : NULL; window && array->host.segments; window = window->next)
            is_resident |= kernlift_meets_any(&window->valid, kernlift_range_of(array));
    }
    call->decision.bytes = bytes;
    /* To decline a loop with a rare path is to bring all the block's data back. */
    is_resident |= call->flag && block && block->windows && !block->paused;
    /* What such a device holds hangs on how the exact steps have been timed. */
    if (is_resident && (call->decision.is_exact || !shares_memory || block->distribution_count > 0)) return;
    /* Such a loop's old values are copied on a CPU device too, and while it runs on the host no data stays on a device. */
    if (shares_memory)
        bytes = call->flag ? written * (block ? 1 : 4) : 0;
    else if (block && !block->paused)
        work = kernlift_work_ahead(block) + call->work;
    /* A CPU device has less to gain on each launch. Only the clock can tell what a step gains by finding its data in the device's caches. */
    if (shares_memory && !(block && call->decision.is_exact)) least = call->unit.min_work;
    if (call->work < least * (double)call->launches)
        kernlift_refuse(call, KERNLIFT_TOO_LITTLE);
    else if (bytes > work)
        kernlift_refuse(call, KERNLIFT_TOO_MUCH_COPYING);
}

/* Fails a call before its only launch, if a GPU would lose more by so few threads than fetching the data takes. */
static inline void kernlift_weigh_threads(kernlift_call *call, double threads) {
    const double lost = call->work * (KERNLIFT_THREADS_FOR_A_CORE / threads - 1);
    if (!kernlift_is_auto(call) || call->launches > 1 || call->rounds > 0 || call->enqueued || kernlift_is_split(call) || kernlift_is_spread(call)) return;
    if (lost > (call->block ? call->decision.bytes + call->unit.min_work : 0)) kernlift_refuse(call, KERNLIFT_TOO_NARROW);
}

/* Whether a block has copied more than its work is worth, beyond taking its data there and back. */
static inline int kernlift_copies_too_much(const kernlift_block *block) {
    double held = 0;
    for (const kernlift_window *window = block->windows; window; window = window->next) held += (double)window->size;
    return block->windows && block->account.moved > 3 * held + block->account.work - block->account.resumes_at;
}

#endif
