/* kernlift runtime: arrays that a block's host code declares, allocates, copies and frees. */
#ifndef KERNLIFT_HOST_MEMORY_H
#define KERNLIFT_HOST_MEMORY_H

#include "residence.h"

KERNLIFT_API void kernlift_discard(kernlift_block *block, kernlift_interval range) {
    if (range.start == range.end) return;
    kernlift_drain_for(block, range, 1);
    kernlift_forget(&block->memos, range);
    for (kernlift_window *window = block->windows; window; window = window->next) {
        kernlift_remove_interval(&window->dirty, range);
        kernlift_remove_interval(&window->valid, range);
    }
}

/* Lets a block forget memory that is about to end. Its window waits for the next array at that address. */
static inline void kernlift_end_memory(kernlift_block *block, kernlift_interval range) {
    if (range.start == range.end) return;
    kernlift_discard(block, range);
    kernlift_remove_interval(&block->used, range);
    kernlift_remove_interval(&block->completed, range);
    for (kernlift_memo **link = &block->memos; *link;) {
        if (kernlift_meets_any(&(*link)->reached, range))
            kernlift_drop_memo(link);
        else
            link = &(*link)->next;
    }
    for (kernlift_window *window = block->windows; window; window = window->next) {
        kernlift_remove_interval(&window->arrays, range);
        if (kernlift_meet(window->used, range)) window->is_vacant = window->valid.count == 0;
    }
}

KERNLIFT_API kernlift_stay kernlift_begin_stay(kernlift_block *block, uintptr_t address, size_t size, int is_unset) {
    const kernlift_stay stay = {block, {address, address + size}};
    if (size > 0) kernlift_remove_interval(&block->locals, stay.range);
    /* Zeros need not travel to the device. */
    if (is_unset && block->windows) memset((void *)address, 0, size);
    return stay;
}

KERNLIFT_API void kernlift_end_stay(const kernlift_stay *stay) { kernlift_end_memory(stay->block, stay->range); }

KERNLIFT_API void *kernlift_note_allocation(kernlift_block *block, void *memory, size_t size) {
    const int saved_errno = errno;
    /* Without its last byte, so that it never joins a neighbour. */
    if (memory && size > 1) kernlift_add_interval(&block->allocations, kernlift_interval_at((uintptr_t)memory, size - 1));
    errno = saved_errno;
    return memory;
}

KERNLIFT_API void kernlift_free(kernlift_block *block, void *memory) {
    const int saved_errno = errno;
    kernlift_interval found = {0, 0};
    for (int at = block->allocations.count; at-- > 0 && !found.start;)
        if (block->allocations.items[at].start == (uintptr_t)memory) found = block->allocations.items[at];
    if (found.start) {
        kernlift_remove_interval(&block->allocations, found);
        kernlift_end_memory(block, kernlift_interval_at(found.start, found.end + 1 - found.start));
    } else if (memory) {
        kernlift_release(block);
    }
    errno = saved_errno;
    free(memory);
}

/* Whether kernels have had some of a range, and the block hears of all that the host does to it. */
static inline int kernlift_is_in_use(const kernlift_block *block, kernlift_interval range) {
    const kernlift_window *window = block->windows;
    while (window && !kernlift_meets_any(&window->arrays, range)) window = window->next;
    return window && range.end - range.start > 8 && kernlift_is_tracked(block, range);
}

/* The window with room for all of a range, which is widened if need be. NULL after a failure. */
static inline kernlift_window *kernlift_window_around(kernlift_call *call, kernlift_interval range, const char *name) {
    kernlift_segment whole = {range.start, 0, range.end - range.start};
    kernlift_array array;
    memset(&array, 0, sizeof array);
    array.call = call, array.name = name, array.element_size = 1;
    array.host.segments = &whole, array.host.segment_count = 1;
    kernlift_cover_with_window(&array);
    return kernlift_ok(call) ? kernlift_window_of(&array) : NULL;
}

KERNLIFT_API void *kernlift_copy_results(kernlift_block *block, void *to, const void *from, size_t size) {
    const kernlift_interval read = kernlift_interval_at((uintptr_t)from, size), written = kernlift_interval_at((uintptr_t)to, size);
    kernlift_window *source = NULL, *target;
    kernlift_call call;
    if (block->device_count > 1 || kernlift_device_driver()->shares_memory || kernlift_meet(read, written) || !kernlift_is_behind(block, read) ||
        !kernlift_is_in_use(block, read) || !kernlift_is_in_use(block, written))
        return kernlift_memmove(block, to, from, size);
    memset(&call, 0, sizeof call);
    call.unit = block->call.unit, call.name = block->call.name, call.block = block;
    call.saved_errno = errno;
    kernlift_save_caller(&call.caller);
    kernlift_device_enter(&call);
    /* The two may come to share a window. */
    target = kernlift_window_around(&call, read, "the source of memcpy") ? kernlift_window_around(&call, written, "the target of memcpy") : NULL;
    for (source = block->windows; source && !kernlift_region_at(source, read);) source = source->next;
    if (!target || !source || !kernlift_contains(kernlift_region_at(source, read)->used, read)) {
        kernlift_restore_thread(&call);
        return kernlift_memmove(block, to, from, size);
    }
    kernlift_fill_window(&block->call, source, source->name, read);
    if (kernlift_ok(&block->call))
        kernlift_device_copy(&block->call, target->buffer, kernlift_offset_in(target, written.start), source->buffer, kernlift_offset_in(source, read.start), size);
    if (!kernlift_ok(&block->call)) kernlift_stop(&block->call);
    memcpy(target->shadow + kernlift_offset_in(target, written.start), to, size);
    kernlift_add_interval(&target->valid, written);
    kernlift_add_interval(&target->dirty, written);
    kernlift_remove_interval(&target->doubtful, written);
    target->small_fetches = target->is_vacant = 0;
    kernlift_forget(&block->memos, written);
    kernlift_restore_thread(&call);
    return to;
}

#endif
