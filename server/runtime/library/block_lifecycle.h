/* kernlift runtime: the start and the end of a block, and what its steps recall. */
#ifndef KERNLIFT_BLOCK_LIFECYCLE_H
#define KERNLIFT_BLOCK_LIFECYCLE_H

#include "assertions.h"
#include "exits.h"
#include "host_calls.h"
#include "host_memory.h"
#include "lifecycle.h"
#include "modules.h"

#ifdef KERNLIFT_VERIFY
static inline int kernlift_is_verifying(void) { return kernlift_variable("KERNLIFT_VERIFY_REPORT") != NULL; }
#else
static inline int kernlift_is_verifying(void) { return 0; }
#endif

static inline int kernlift_start_block(kernlift_unit unit, const char *launcher, int is_exact, kernlift_block *block, const char *name,
                                       double work, int may_alternate) {
    kernlift_call *call = &block->call;
    kernlift_reset(call, unit, launcher, name, block, work);
    memset(&block->account, 0, sizeof block->account);
    block->account.is_exact = is_exact && kernlift_rounds_as_written(call);
    if (kernlift_get_settings()->mode == KERNLIFT_MODE_CPU)
        call->objection = "KERNLIFT_MODE is cpu";
    else if (!(call->objection = kernlift_objection_to_names()) && !kernlift_is_verifying())
        call->objection = kernlift_objection_to_block(call, may_alternate);
    block->device_count = 1;
    if (!call->objection && (!kernlift_check_driver(call) || !kernlift_check_sources(call))) {
        call->objection = call->reason;
        kernlift_note_declined_block(call);
    }
    if (call->objection) kernlift_trace_fallback(call, call->objection);
    block->windows = NULL;
    block->memos = NULL;
    block->tables = NULL;
    memset(&block->locals, 0, sizeof block->locals);
    block->allocations = block->named_statics = block->other_statics = block->locals;
    block->completed = block->being_used = block->being_written = block->locals;
    block->paused = block->backup = NULL;
    block->backup_size = 0;
    block->at_exit = NULL;
    kernlift_at(block, NULL, NULL);
    memset(&block->used, 0, sizeof block->used);
    block->notes_use = 0;
    block->pool_size = block->distribution_count = 0;
    kernlift_restore_thread(call);
    return !call->objection;
}

KERNLIFT_API int kernlift_open_in(kernlift_unit unit, const char *launcher, int is_exact, kernlift_block *block, const char *name, double work) {
    return kernlift_start_block(unit, launcher, is_exact, block, name, work, 1);
}

KERNLIFT_API int kernlift_close(kernlift_block *block) {
    block->call.saved_errno = errno;
    kernlift_save_caller(&block->call.caller);
    kernlift_at(block, block->call.name, "the block ends");
    kernlift_synchronise(&block->call);
    kernlift_note_block(block);
    kernlift_evict_block(block);
    kernlift_clear(&block->locals);
    kernlift_clear(&block->allocations);
    kernlift_clear(&block->completed);
    free(block->backup);
    kernlift_clear(&block->named_statics);
    kernlift_clear(&block->other_statics);
    kernlift_restore_thread(&block->call);
    return 1;
}

KERNLIFT_API int kernlift_open_keeping_in(kernlift_unit unit, const char *launcher, int is_exact, kernlift_block *block,
                                          const char *name, double work, uintptr_t *keeper, const void *caller) {
    const int is_open = kernlift_start_block(unit, launcher, is_exact, block, name, work == 0 ? KERNLIFT_UNKNOWN_WORK : work, 0);
    int is_kept;
    kernlift_lock();
    if (!*keeper) *keeper = is_open ? (uintptr_t)caller : (uintptr_t)keeper;
    is_kept = *keeper == (uintptr_t)caller;
    kernlift_unlock();
    if (is_open && !is_kept) kernlift_trace_fallback(&block->call, "the program's own static variables are in use");
    errno = block->call.saved_errno;
    return is_kept;
}

KERNLIFT_API int kernlift_fetch(kernlift_block *block) {
    kernlift_drain(block);
    for (kernlift_window *window = block->windows; window; window = window->next)
        kernlift_fetch_range(block, window, window->used);
    return 1;
}

KERNLIFT_API void kernlift_fetch_array(const kernlift_array *array) {
    const uintptr_t start = array->base + (uintptr_t)array->first * array->element_size;
    if (kernlift_ok(array->call) && array->first < array->end)
        kernlift_hand_over(array->call->block, kernlift_interval_at(start, (size_t)(array->end - array->first) * array->element_size), 0);
}

KERNLIFT_API int kernlift_block_is_alone(kernlift_block *block) {
    const int is_alone = kernlift_is_alone();
    if (!is_alone) kernlift_trace_fallback(&block->call, "another thread may update the shared data");
    errno = block->call.saved_errno;
    return is_alone;
}

KERNLIFT_API void kernlift_local(kernlift_block *block, uintptr_t address, size_t size) {
    kernlift_add_interval(&block->locals, kernlift_interval_at(address, size));
}

KERNLIFT_API int kernlift_on_cpu(kernlift_block *block) {
    kernlift_call call;
    int is_due;
    kernlift_reset(&call, block->call.unit, block->call.launcher, block->call.name, block, block->call.work);
    is_due = !kernlift_is_auto(&call) || kernlift_is_block_due(block);
    if (is_due) kernlift_start_driver(&call);
    kernlift_leave_out(&block->account, call.setup_seconds);
    kernlift_restore_thread(&call);
    /* Another kernel may have started the driver by the clock. */
    return (is_due || block->account.is_exact) && kernlift_is_running() && kernlift_device_driver()->shares_memory;
}

KERNLIFT_API void kernlift_given(kernlift_call *call, const void *value, size_t size) {
    if (!call->memo) call->memo = (kernlift_memo *)kernlift_allocated(call, calloc(1, sizeof *call->memo));
    if (call->memo) kernlift_ask(call->memo, value, size);
}

KERNLIFT_API int kernlift_recall(kernlift_call *call) {
    const kernlift_memo *asked = call->memo, *known;
    int at = 0;
    kernlift_given(call, call->name, strlen(call->name));
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        KERNLIFT_GIVEN(call, array->base);
        KERNLIFT_GIVEN(call, array->first);
        KERNLIFT_GIVEN(call, array->end);
    }
    if (!asked || !kernlift_ok(call) || !(known = *kernlift_find_memo(call))) return kernlift_drain(call->block);
    for (kernlift_array *array = call->arrays; array; array = array->next, at++) {
        const kernlift_certain *found = &known->ranges[at];
        array->first = found->first;
        array->end = found->end;
        for (size_t row = 0; row < found->row_count; row++)
            kernlift_cover_row(array, (const void *)found->rows[row].slot, found->rows[row].first, found->rows[row].end);
    }
    kernlift_free_memo(call->memo);
    call->memo = NULL;
    kernlift_trace(call, "recall the ranges found before");
    return 1;
}

KERNLIFT_API int kernlift_finish_checks(kernlift_call *call) {
    if (!kernlift_check_ranges(call) || !kernlift_note_checks(call)) return kernlift_finish(call);
    kernlift_free_call(call);
    kernlift_restore_thread(call);
    return 1;
}

#endif
