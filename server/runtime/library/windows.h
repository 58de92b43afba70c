/* kernlift runtime: the data that a block keeps on the device between its kernels.
 *
 * A window knows which bytes the device holds, and which of those the host lacks. Once the host
 * lacks some, a failure to fetch them ends the program. */
#ifndef KERNLIFT_WINDOWS_H
#define KERNLIFT_WINDOWS_H

#include "memos.h"
#include "pool.h"
#include "regions.h"
#include "row_tables.h"

KERNLIFT_END_COLD

#define KERNLIFT_MAX_WINDOWS 256
#define KERNLIFT_MAX_VACANT 16
/* After this many small fetches with no launch between them, the whole window comes back. */
#define KERNLIFT_MAX_SMALL_FETCHES 16

static inline kernlift_call *kernlift_owner(kernlift_call *call) { return call->block ? &call->block->call : call; }

static inline void kernlift_stop(const kernlift_call *call) { kernlift_end_program(call->name, call->reason); }

/* Whether a call's kernel can work on the host's memory as it is. */
static inline int kernlift_shares_memory(const kernlift_call *call) {
    return kernlift_device_driver()->shares_memory && !(call->block && call->block->device_count > 1);
}

/* Waits for the kernels that have only been queued. */
static inline void kernlift_synchronise(kernlift_call *call) {
    kernlift_call *owner = kernlift_owner(call);
    if (owner->pending_count == 0) return;
    if (!kernlift_device_is_entered()) kernlift_device_enter(owner);
    kernlift_device_wait(owner);
    owner->pending_count = 0;
    if (call->block && !kernlift_ok(owner)) kernlift_stop(owner);
    if (call->block) call->block->being_used.count = call->block->being_written.count = 0;
}

/* Waits for those that work in the host's memory. Returns 0. */
static inline int kernlift_drain(kernlift_block *block) {
    if (block && block->being_used.count > 0) kernlift_synchronise(&block->call);
    return 0;
}

/* The same if the host could not yet read a range, or write it. */
static inline void kernlift_drain_for(kernlift_block *block, kernlift_interval range, int writes) {
    if (kernlift_meets_any(writes ? &block->being_used : &block->being_written, range)) kernlift_drain(block);
}

/* Stores each piece of `unit` bytes that differs between `before` and `after`. */
static inline void kernlift_store_units(unsigned char *host, const unsigned char *before, const unsigned char *after,
                                        size_t size, size_t unit) {
    for (size_t at = 0; at < size; at += unit)
        if (memcmp(before + at, after + at, unit) != 0) memcpy(host + at, after + at, unit);
}

/* Stores what a kernel has changed. Other threads may own the rest. */
static inline void kernlift_store_changes(unsigned char *host, const unsigned char *before, const unsigned char *after,
                                          size_t size, size_t unit) {
    if (unit == 8 && size % 8 == 0)
        kernlift_store_units(host, before, after, size, 8);
    else if (unit == 4 && size % 4 == 0)
        kernlift_store_units(host, before, after, size, 4);
    else
        kernlift_store_units(host, before, after, size, 1);
}

/* An element that is one number changes as a whole, which is quicker to find than its bytes. */
static inline size_t kernlift_unit_of_change(const kernlift_array *array) {
    return array->layout && strlen(array->layout) == 2 ? array->element_size : 1;
}

static inline void kernlift_fetch_strips(kernlift_block *block, const kernlift_window *window, size_t offset, unsigned char *target,
                                         kernlift_strips strips) {
    kernlift_call *call = &block->call;
    const size_t size = strips.width * (size_t)strips.count;
    kernlift_trace_copy(call, window->name, KERNLIFT_TO_HOST, size);
    call->device = window->device;
    if (kernlift_ok(call)) kernlift_device_enter(call);
    if (kernlift_ok(call) && strips.count > 1) kernlift_device_read_strips(call, window->buffer, offset, target, strips);
    if (kernlift_ok(call) && strips.count == 1) kernlift_device_read(call, window->buffer, offset, target, size);
    if (!kernlift_ok(call)) kernlift_stop(call);
}

/* Fetches parts of a window, and stores what kernels have changed in them. */
static inline void kernlift_fetch_parts(kernlift_block *block, kernlift_window *window, const kernlift_intervals *parts) {
    const kernlift_intervals nothing = {NULL, 0, 0};
    kernlift_intervals places = kernlift_in_shadow(window, parts);
    const uintptr_t shadow = (uintptr_t)window->shadow;
    const size_t low = places.items[0].start - shadow, size = places.items[places.count - 1].end - places.items[0].start;
    /* The first half is laid out like the buffer, and the second takes strips, which arrive packed. */
    unsigned char *fetched = kernlift_take_staging(&block->call, places.count > 1 ? 2 * size : size);
    const double started = kernlift_now();
    kernlift_synchronise(&block->call);
    if (!fetched) kernlift_stop(&block->call);
    for (int at = 0; at < places.count; at++) {
        const kernlift_strips strips = kernlift_take_copy(block, &places, at, &nothing);
        const size_t offset = places.items[at].start - shadow;
        if (strips.width > 0) kernlift_fetch_strips(block, window, offset, fetched + (strips.count > 1 ? size : offset - low), strips);
        for (size_t strip = 0; strips.count > 1 && strip < (size_t)strips.count; strip++)
            memcpy(fetched + (offset - low) + strip * strips.pitch, fetched + size + strip * strips.width, strips.width);
    }
    for (int at = 0; at < parts->count; at++) {
        const uintptr_t host = parts->items[at].start;
        const size_t offset = kernlift_offset_in(window, host), width = parts->items[at].end - host;
        kernlift_store_changes((unsigned char *)host, window->shadow + offset, fetched + (offset - low), width, host % window->unit ? 1 : window->unit);
        memcpy(window->shadow + offset, fetched + (offset - low), width);
    }
    kernlift_free_staging(fetched);
    block->account.busy += kernlift_now() - started;
    kernlift_clear(&places);
}

/* Brings the host up to date with a window, within `wanted`. */
static inline void kernlift_fetch_set(kernlift_block *block, kernlift_window *window, const kernlift_intervals *wanted) {
    const int saved_errno = errno, is_in_call = kernlift_device_is_entered();
    kernlift_intervals parts = kernlift_within(wanted, &window->dirty);
    kernlift_caller caller;
    kernlift_save_caller(&caller);
    if (parts.count > 0) kernlift_fetch_parts(block, window, &parts);
    if (parts.count > 0) kernlift_count_eviction(block, KERNLIFT_TIMES, 1);
    if (parts.count > 0) kernlift_remove_all(&window->dirty, wanted);
    kernlift_clear(&parts);
    if (!is_in_call) kernlift_device_leave();
    kernlift_restore_caller(&caller);
    errno = saved_errno;
}

/* The same for the host's own code, which tends to go on to the next element. */
static inline void kernlift_fetch_range(kernlift_block *block, kernlift_window *window, kernlift_interval range) {
    const kernlift_intervals wanted = kernlift_set_of(&range);
    if (!kernlift_meets_any(&window->dirty, range)) return;
    if (++window->small_fetches > KERNLIFT_MAX_SMALL_FETCHES) range = window->used;
    kernlift_fetch_set(block, window, &wanted);
}

static inline void kernlift_empty_window(kernlift_block *block, kernlift_window *window) {
    if (window->valid.count > 0 && window->dirty.count == 0) kernlift_count_eviction(block, KERNLIFT_TIMES, 1);
    kernlift_fetch_range(block, window, window->used);
    kernlift_add_all(&window->doubtful, &window->valid);
    window->valid.count = window->holes = 0;
}

/* Makes the host's memory the place where a range is read, or written. */
static inline void kernlift_leave_windows(kernlift_block *block, kernlift_interval range, int writes) {
    if (writes) kernlift_forget(&block->memos, range);
    for (kernlift_window *window = block->windows; window; window = window->next) {
        if (!kernlift_meet(window->used, range) || !kernlift_region_at(window, range)) continue;
        const int is_current = kernlift_is_summing(&block->call) && !kernlift_meets_any(&window->dirty, range);
        kernlift_fetch_range(block, window, range);
        if (!writes) continue;
        if (is_current && kernlift_meets_any(&window->valid, range)) kernlift_count_eviction(block, KERNLIFT_TIMES, 1);
        window->holes -= window->valid.count;
        kernlift_remove_interval(&window->valid, range);
        window->holes += window->valid.count;
        if (window->holes > 2 * KERNLIFT_MAX_SMALL_FETCHES || window->small_fetches > KERNLIFT_MAX_SMALL_FETCHES) kernlift_empty_window(block, window);
    }
}

KERNLIFT_API void kernlift_hand_over(kernlift_block *block, kernlift_interval range, int writes) {
    kernlift_drain_for(block, range, writes);
    kernlift_leave_windows(block, range, writes);
}

KERNLIFT_API void kernlift_lend(kernlift_block *block, kernlift_interval range, int writes) {
    kernlift_interval *const lent = block->lent[writes], free_of_all = {0, UINTPTR_MAX};
    kernlift_hand_over(block, range, writes);
    for (const kernlift_window *window = block->windows; window; window = window->next) {
        kernlift_keep_clear_of(&free_of_all, &window->dirty, range.start);
        if (writes) kernlift_keep_clear_of(&free_of_all, &window->valid, range.start);
    }
    for (const kernlift_memo *memo = block->memos; memo && writes; memo = memo->next) kernlift_keep_clear_of(&free_of_all, &memo->read, range.start);
    kernlift_keep_clear_of(&free_of_all, writes ? &block->being_used : &block->being_written, range.start);
    memmove(lent + 1, lent, sizeof block->lent[0] - sizeof *lent);
    lent[0] = free_of_all;
}

/* Whether the host lacks a result within `range`. */
static inline int kernlift_is_behind(const kernlift_block *block, kernlift_interval range) {
    for (const kernlift_window *window = block->windows; window; window = window->next)
        if (kernlift_meets_any(&window->dirty, range)) return 1;
    return 0;
}

/* The same for all that a step does with an array, in a kernel that works in place. */
static inline void kernlift_keep_on_host(const kernlift_array *array) {
    kernlift_block *block = array->call->block;
    for (size_t at = 0; at < array->host.segment_count && (block->windows || block->memos); at++)
        kernlift_leave_windows(block, kernlift_interval_at(array->host.segments[at].host, array->host.segments[at].size), kernlift_is_written(array));
}

/* From the first of an array's bytes to the last. It has some. */
static inline kernlift_interval kernlift_hull_of(const kernlift_array *array) {
    const kernlift_segment *last = &array->host.segments[array->host.segment_count - 1];
    const kernlift_interval hull = {array->host.segments->host, last->host + last->size};
    return hull;
}

/* Like kernlift_hand_over, for all that a step's loop does with an array. */
static inline void kernlift_hand_over_array(const kernlift_array *array) {
    if (array->host.segment_count > 0) kernlift_drain_for(array->call->block, kernlift_hull_of(array), kernlift_is_written(array));
    kernlift_keep_on_host(array);
}

KERNLIFT_API int kernlift_release(kernlift_block *block) {
    kernlift_drain(block);
    if (block->call.cleanup.is_pushed) kernlift_cleanup_pop(block->call.cleanup.record, 0);
    block->call.cleanup.is_pushed = 0;
    if (block->at_exit) *block->at_exit = block->next_at_exit;
    block->at_exit = NULL;
    block->allocations.count = block->completed.count = 0;
    while (block->memos) kernlift_drop_memo(&block->memos);
    kernlift_clear(&block->used);
    kernlift_clear(&block->being_used);
    kernlift_clear(&block->being_written);
    for (kernlift_window *window = block->windows; window; window = window->next) kernlift_empty_window(block, window);
    return 0;
}

static inline void kernlift_free_window(kernlift_window *window) {
    if (window->buffer) kernlift_device_free(window->buffer);
    kernlift_clear(&window->arrays);
    kernlift_clear(&window->valid);
    kernlift_clear(&window->dirty);
    kernlift_clear(&window->doubtful);
    free(window->regions);
    free(window->shadow);
    free(window);
}

static inline void kernlift_close_windows(kernlift_block *block) {
    kernlift_release(block);
    while (block->windows) {
        kernlift_window *window = block->windows;
        block->windows = window->next;
        kernlift_free_window(window);
    }
}

/* Frees all the device memory that a block holds. */
static inline void kernlift_evict_block(kernlift_block *block) {
    if ((block->windows || block->tables || block->pool_size > 0) && !kernlift_device_is_entered()) kernlift_device_enter(&block->call);
    kernlift_close_windows(block);
    while (block->tables) kernlift_device_free(kernlift_drop_table(&block->tables));
    while (block->pool_size > 0) kernlift_device_free(block->pool[--block->pool_size].buffer);
}

static inline void kernlift_unwind_block(void *context) {
    kernlift_block *block = (kernlift_block *)context;
    block->call.cleanup.is_pushed = 0;
    kernlift_evict_block(block);
    kernlift_device_leave();
}

/* The thread may be cancelled in the block's host code, at a printf for one, while the host lacks results. */
static inline void kernlift_guard_results(kernlift_block *block) {
#ifndef KERNLIFT_RECOVER
    if (!block->call.cleanup.is_pushed) kernlift_cleanup_push(block->call.cleanup.record, kernlift_unwind_block, block);
    block->call.cleanup.is_pushed = 1;
#else
    (void)block;
#endif
}

KERNLIFT_BEGIN_COLD

#endif
