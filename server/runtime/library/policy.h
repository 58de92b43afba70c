/* kernlift runtime: whether a device pays, for KERNLIFT_MODE=auto. Work is counted in operations,
 * of which a CPU does at most about five in a nanosecond. */
#ifndef KERNLIFT_POLICY_H
#define KERNLIFT_POLICY_H

#include <time.h>

#include "residence.h"

/* Starting a driver and compiling take tenths of a second. One call with this much work earns that
 * back. Smaller ones start it once that is lost in the seconds for which the program has run. */
#define KERNLIFT_START_WORK(call) ((call)->unit.min_work * 2000)
#define KERNLIFT_PATIENCE 5

#define KERNLIFT_TOO_LITTLE "too little work to pay for a launch (KERNLIFT_MODE=device overrides this)"

static inline int kernlift_is_auto(const kernlift_call *call) {
    return kernlift_get_settings()->mode == KERNLIFT_MODE_AUTO && !call->is_forced && !call->verification;
}

/* Whether the driver runs, or should be started for a call that is part of `expected` work. */
static inline int kernlift_is_due(const kernlift_call *call, double expected) {
    kernlift_driver *driver = kernlift_device_driver();
    double declined_work;
    if (expected >= KERNLIFT_START_WORK(call) || KERNLIFT_LOAD(driver->status) != KERNLIFT_UNSTARTED) return 1;
    declined_work = 1e5 * (double)KERNLIFT_LOAD(driver->declined_work) + call->work;
    if (declined_work >= KERNLIFT_START_WORK(call) / 8 && (double)clock() >= KERNLIFT_PATIENCE * (double)CLOCKS_PER_SEC) return 1;
    KERNLIFT_STORE(driver->declined_work, (long)(declined_work / 1e5));
    return 0;
}

/* Why a call should stay on the CPU, or NULL. A block's step that may find its data on the device is
 * judged once its ranges are known. */
static inline const char *kernlift_objection_to_work(const kernlift_call *call) {
    const kernlift_block *block = call->block;
    if (!kernlift_is_auto(call) || kernlift_holds_any(block)) return NULL;
    if (call->work < (block ? KERNLIFT_MIN_LAUNCH(call->unit.min_work) : call->unit.min_work)) return KERNLIFT_TOO_LITTLE;
    if (kernlift_is_due(call, block && block->call.work > call->work ? block->call.work : call->work)) return NULL;
    return "too little work so far to pay for starting the device (KERNLIFT_MODE=device overrides this)";
}

/* Fails a call whose ranges are known if it does not pay. A link moves about a byte while a CPU does an operation. */
static inline void kernlift_weigh_transfers(kernlift_call *call) {
    const kernlift_block *block = call->block;
    double bytes = 0, written = 0;
    int is_resident = 0;
    if (!kernlift_is_auto(call)) return;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        const int both_ways = array->direction == KERNLIFT_INOUT || array->direction == KERNLIFT_UPDATE;
        if (!kernlift_is_watched(array)) bytes += (double)array->host.size * (1 + both_ways);
        if (!kernlift_is_watched(array) && kernlift_is_written(array)) written += (double)array->host.size;
        for (const kernlift_window *window = block ? block->windows : NULL; window && array->host.segments; window = window->next)
            is_resident |= kernlift_meets_any(&window->valid, kernlift_range_of(array));
    }
    /* To decline a loop with a rare path is to bring all the block's data back. */
    if (is_resident || (call->flag && block && block->windows && !block->paused) || call->unit.min_work == 0) return;
    /* Such a loop's old values are copied on a CPU device too, and while it runs on the host no data stays on a device. */
    if (kernlift_device_driver()->shares_memory)
        bytes = call->flag ? written * (block ? 1 : 4) : 0;
    else if (block && !block->paused)
        bytes = 0;
    /* A CPU device has less to gain on each launch, and is waited for. */
    if (call->work < (kernlift_device_driver()->shares_memory ? call->unit.min_work : KERNLIFT_MIN_LAUNCH(call->unit.min_work)) * (double)call->launches)
        kernlift_fail(call, KERNLIFT_TOO_LITTLE);
    else if (bytes > call->work)
        kernlift_fail(call, "copying would take longer than the loop (KERNLIFT_MODE=device overrides this)");
}

#endif
