/* kernlift runtime: a block, whose data stays on the device from one launcher to the next.
 *
 * Its host code says which memory it touches, and only that travels. A launcher that declines
 * leaves the host ready to run the loop. */
#ifndef KERNLIFT_BLOCK_H
#define KERNLIFT_BLOCK_H

#include "host_calls.h"
#include "launcher.h"

/* A place that the host reads, or writes and perhaps reads. */
#ifdef __cplusplus
#define KERNLIFT_AT(block, writes, ...) \
    (*(decltype(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#else
#define KERNLIFT_AT(block, writes, ...) \
    (*(__typeof__(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#endif
#define KERNLIFT_READ(block, ...) KERNLIFT_AT(block, 0, __VA_ARGS__)
#define KERNLIFT_WRITE(block, ...) KERNLIFT_AT(block, 1, __VA_ARGS__)

/* Conditions for calling a launcher: it reads or writes a scalar, or follows a pointer. */
#define KERNLIFT_READS(block, place) (kernlift_host_access(block, &(place), sizeof(place), 0), 1)
#define KERNLIFT_WRITES(block, place) (kernlift_host_access(block, &(place), sizeof(place), 1), 1)
#define KERNLIFT_FOLLOWS(block, pointer) ((pointer) != NULL || kernlift_release(block))

/* Stands in `if (!KERNLIFT_STEP(launch)) { loop }`, as KERNLIFT_GUARD does in the user's source. */
#ifdef KERNLIFT_VERIFY
#define KERNLIFT_STEP(...) \
    0) for (int kernlift_once = kernlift_hook(0); kernlift_once; kernlift_once = kernlift_hook(1)) if (!(__VA_ARGS__)
static inline int kernlift_is_verifying(void) { return kernlift_variable("KERNLIFT_VERIFY_REPORT") != NULL; }
#else
#define KERNLIFT_STEP(...) (__VA_ARGS__)
static inline int kernlift_is_verifying(void) { return 0; }
#endif

#define KERNLIFT_UNKNOWN_WORK (-1.0)

/* What a step adds to a block's work. One that is too small for a launch adds nothing. */
static inline double kernlift_worth(double repeats, double work) {
    return work >= KERNLIFT_MIN_LAUNCH && repeats > 0 ? repeats * work : 0;
}

/* Starts a block. Returns 0, with nothing to clean up, if all of it is to stay on the CPU. */
#define kernlift_open(...) kernlift_open_in(__func__, __VA_ARGS__)
static inline int kernlift_open_in(const char *launcher, kernlift_block *block, const char *name, double work) {
    kernlift_call *call = &block->call;
    kernlift_reset(call, launcher, name, NULL, work);
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        call->objection = "KERNLIFT_MODE is cpu";
    else if (kernlift_is_auto(call) && work == 0 && KERNLIFT_MIN_WORK > 0 && !kernlift_is_verifying())
        call->objection = KERNLIFT_TOO_LITTLE;
    else if (!kernlift_check_driver(call) || !kernlift_check_sources(call))
        call->objection = call->reason;
    if (call->objection) kernlift_trace(call, "fallback: %s", call->objection);
    block->windows = NULL;
    block->memos = NULL;
    memset(&block->locals, 0, sizeof block->locals);
    block->spare_count = block->distribution_count = 0;
    block->team_size = 1;
    call->block = block;
    kernlift_yield(call);
    return !call->objection;
}

/* Brings all results to the host, and frees what the block holds. Returns 1. */
static inline int kernlift_close(kernlift_block *block) {
    block->call.saved_errno = errno;
    kernlift_save_caller(&block->call.caller);
    kernlift_settle(&block->call);
    kernlift_vacate(block);
    kernlift_clear(&block->locals);
    kernlift_device_leave();
    kernlift_yield(&block->call);
    return 1;
}

/* Lets the host read any memory. Returns 1. */
static inline int kernlift_fetch(kernlift_block *block) {
    for (kernlift_window *window = block->windows; window; window = window->next)
        kernlift_fetch_range(block, window, window->used);
    return 1;
}

/* Lets the host read the range that a step has declared of an array. */
static inline void kernlift_fetch_array(const kernlift_array *array) {
    const uintptr_t start = array->base + (uintptr_t)array->first * array->element_size;
    if (kernlift_ok(array->call) && array->first < array->end)
        kernlift_hand_over(array->call->block, kernlift_interval_at(start, (size_t)(array->end - array->first) * array->element_size), 0);
}

/* Whether a block may start that takes turns with other threads, which its copy of the code does not. */
static inline int kernlift_block_is_alone(kernlift_block *block) {
    const int is_alone = kernlift_is_alone();
    if (!is_alone) kernlift_trace(&block->call, "fallback: another thread may update the shared data");
    errno = block->call.saved_errno;
    return is_alone;
}

/* Declares a variable of the host's code. As it may end at any time, no kernel leaves it on the device. */
static inline void kernlift_local(kernlift_block *block, uintptr_t address, size_t size) {
    kernlift_add_interval(&block->locals, kernlift_interval_at(address, size));
}

#define KERNLIFT_LOCAL(block, variable) kernlift_local(block, (uintptr_t)&(variable), sizeof(variable))

/* Whether the device is the CPU. The driver is only started for this if the step would start it. */
static inline int kernlift_on_cpu(kernlift_block *block) {
    kernlift_call call;
    kernlift_reset(&call, block->call.launcher, block->call.name, block, block->call.work);
    if (!kernlift_is_auto(&call) || call.work >= KERNLIFT_START_WORK) kernlift_start_driver(&call);
    kernlift_yield(&call);
    return KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING && kernlift_device_driver()->shares_memory;
}

/* Names a value, or an array's elements, that a step's inspection depends on. */
#define KERNLIFT_GIVEN(call, value) kernlift_given(call, &(value), sizeof(value))
static inline void kernlift_given(kernlift_call *call, const void *value, size_t size) {
    if (!call->memo) call->memo = (kernlift_memo *)kernlift_allocated(call, calloc(1, sizeof *call->memo));
    if (call->memo) kernlift_ask(call->memo, value, size);
}

static inline void kernlift_given_elements(kernlift_array *array) { array->is_inspected = 1; }

/* Sets the ranges that an inspection has found before, if nothing that it was given has changed. Returns whether it did. */
static inline int kernlift_recall(kernlift_call *call) {
    const kernlift_memo *own = call->memo, *known = call->block->memos;
    int at = 0;
    kernlift_given(call, call->name, strlen(call->name));
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        KERNLIFT_GIVEN(call, array->base);
        KERNLIFT_GIVEN(call, array->first);
        KERNLIFT_GIVEN(call, array->end);
    }
    if (!own || !kernlift_ok(call)) return 0;
    while (known && (known->size != own->size || memcmp(known->question, own->question, own->size) != 0)) known = known->next;
    if (!known) return 0;
    for (kernlift_array *array = call->arrays; array; array = array->next, at++) {
        array->first = known->ranges[at][0];
        array->end = known->ranges[at][1];
    }
    kernlift_free_memo(call->memo);
    call->memo = NULL;
    kernlift_trace(call, "recall the ranges found before");
    return 1;
}

/* Ends a call that only checks a loop's ranges. Returns whether the loop may be run in parts. */
static inline int kernlift_finish_checks(kernlift_call *call) {
    if (!kernlift_check_ranges(call)) return kernlift_finish(call);
    kernlift_free_call(call);
    kernlift_yield(call);
    return 1;
}

#endif
