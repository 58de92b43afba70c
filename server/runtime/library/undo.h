/* kernlift runtime: the backups with which a launch is taken back. */
#ifndef KERNLIFT_UNDO_H
#define KERNLIFT_UNDO_H

#include "spread.h"

/* A part of a window as it was before a launch, on the same device. */
typedef struct kernlift_saved {
    const kernlift_window *window;
    kernlift_intervals memory; /* on the host */
    kernlift_interval span;    /* of the offsets in the window */
    void *buffer;
    int device;
} kernlift_saved;

KERNLIFT_API void kernlift_begin_backup(kernlift_backup *backup, kernlift_array *array) {
    memset(backup, 0, sizeof *backup);
    backup->array = array;
    array->is_backed_up = 1;
    backup->is_dense = array->direction == KERNLIFT_INOUT;
}

/* Whether the host lacks any of what an array's window holds of it. */
static inline int kernlift_has_only_copy(const kernlift_array *array) {
    for (size_t at = 0; at < array->host.segment_count; at++)
        if (kernlift_meets_any(&array->device.window->dirty, kernlift_interval_at(array->host.segments[at].host, array->host.segments[at].size)))
            return 1;
    return 0;
}

static inline void kernlift_save_window(kernlift_backup *backup) {
    const kernlift_array *array = backup->array;
    kernlift_call *call = array->call;
    const kernlift_interval span = kernlift_span_in_window(array);
    kernlift_saved *saved;
    kernlift_array spare;
    /* The host still has it all, unless parts of the step hand it their results on the way. */
    if (!kernlift_is_spread(call) && !kernlift_has_only_copy(array)) return;
    if (backup->saved_count == backup->saved_capacity) {
        void *larger = kernlift_grow(call, backup->saved, &backup->saved_capacity, sizeof *saved);
        if (!larger) return;
        backup->saved = (kernlift_saved *)larger;
    }
    spare.call = call;
    kernlift_allocate(&spare, span.end - span.start);
    if (!spare.device.buffer) return;
    saved = &backup->saved[backup->saved_count++];
    saved->window = array->device.window;
    saved->memory = kernlift_memory_of(array);
    saved->span = span;
    saved->buffer = spare.device.buffer;
    saved->device = call->device;
    kernlift_device_copy(call, saved->buffer, 0, array->device.buffer, span.start, span.end - span.start);
}

static inline void kernlift_save_on_host(kernlift_backup *backup, kernlift_interval range) {
    backup->range = range;
    backup->copy = kernlift_take_staging(backup->array->call, range.end - range.start);
    if (backup->copy) memcpy(backup->copy, (const void *)range.start, range.end - range.start);
}

/* Lets the kernel work on a copy after all, of which only the changes are stored. */
static inline void kernlift_place_apart(kernlift_array *array) {
    const int may_roll_back = array->call->may_roll_back;
    kernlift_evict(array);
    array->call->may_roll_back = 1;
    kernlift_place(array);
    array->call->may_roll_back = may_roll_back;
}

static inline void kernlift_log_parts(kernlift_backup *backup) {
    kernlift_array *array = backup->array;
    kernlift_undo_log *log = &backup->log;
    if (!array->part.undo_log) {
        log->range = kernlift_bytes_of(array, array->part.whole_first, array->part.whole_end);
        log->before = (unsigned char *)kernlift_allocated(array->call, calloc(2, log->range.end - log->range.start));
        if (!log->before) return;
        log->is_changed = log->before + (log->range.end - log->range.start);
        array->part.undo_log = log;
    }
    if (array->device.in_place) kernlift_place_apart(array);
}

KERNLIFT_API int kernlift_back_up(kernlift_backup *backup) {
    kernlift_array *array = backup->array;
    kernlift_call *call = array->call;
    if (backup->copy || array->device.before || array->host.before || array->host.segment_count == 0) return kernlift_ok(call);
    if (kernlift_is_split(call) && backup->is_dense)
        kernlift_save_on_host(backup, kernlift_bytes_of(array, array->part.whole_first, array->part.whole_end));
    else if (kernlift_is_split(call))
        kernlift_log_parts(backup);
    else if (array->device.window)
        kernlift_save_window(backup);
    else if (array->device.in_place && backup->is_dense)
        kernlift_save_on_host(backup, kernlift_range_of(array));
    else if (array->device.in_place)
        kernlift_place_apart(array);
    return kernlift_ok(call);
}

KERNLIFT_API void kernlift_take_back(kernlift_call *call, const char *reason) {
    kernlift_fail(call, "%s", reason);
    call->is_taken_back = 1;
    call->enqueued = call->parts.has_stored = 0;
}

/* Gives a window back what it held. The block has not heard of the kernel's stores yet. */
static inline void kernlift_put_back(kernlift_block *block, const kernlift_saved *saved) {
    kernlift_call *call = &block->call;
    call->device = saved->device;
    if (kernlift_ok(call))
        kernlift_device_copy(call, saved->window->buffer, saved->span.start, saved->buffer, 0, saved->span.end - saved->span.start);
    if (!kernlift_ok(call)) kernlift_stop(call);
}

/* For a step on several devices, gives the host back the values that a kernel has changed in a window. */
static inline void kernlift_restore_saved(kernlift_block *block, const kernlift_saved *saved, size_t unit) {
    kernlift_call *call = &block->call;
    const size_t size = saved->span.end - saved->span.start;
    unsigned char *before = (unsigned char *)kernlift_allocated(call, calloc(2, size));
    call->device = saved->device;
    if (kernlift_ok(call)) kernlift_device_enter(call);
    if (kernlift_ok(call)) kernlift_device_read(call, saved->buffer, 0, before, size);
    if (kernlift_ok(call)) kernlift_device_read(call, saved->window->buffer, saved->span.start, before + size, size);
    if (!before || !kernlift_ok(call)) kernlift_stop(call);
    for (int at = 0; at < saved->memory.count; at++) {
        const kernlift_interval part = saved->memory.items[at];
        const size_t offset = kernlift_offset_in(saved->window, part.start) - saved->span.start;
        kernlift_store_changes((unsigned char *)part.start, before + size + offset, before + offset, part.end - part.start, unit);
    }
    free(before);
}

KERNLIFT_API void kernlift_restore(const kernlift_backup *backup) {
    kernlift_block *block = backup->array->call->block;
    const int is_spread = kernlift_is_spread(backup->array->call);
    if (backup->copy) memcpy((void *)backup->range.start, backup->copy, backup->range.end - backup->range.start);
    for (uintptr_t at = 0; backup->log.before && at < backup->log.range.end - backup->log.range.start; at++)
        if (backup->log.is_changed[at]) *(unsigned char *)(backup->log.range.start + at) = backup->log.before[at];
    if (backup->saved_count > 0 && is_spread) kernlift_release(block);
    for (size_t at = backup->saved_count; at > 0; at--) {
        if (is_spread)
            kernlift_restore_saved(block, &backup->saved[at - 1], kernlift_unit_of_change(backup->array));
        else
            kernlift_put_back(block, &backup->saved[at - 1]);
    }
}

KERNLIFT_API void kernlift_end_backup(kernlift_backup *backup) {
    for (size_t at = 0; at < backup->saved_count; at++) {
        kernlift_saved *saved = &backup->saved[at];
        kernlift_pool_buffer(backup->array->call->block, saved->buffer, saved->span.end - saved->span.start, saved->device);
        kernlift_clear(&saved->memory);
    }
    free(backup->saved);
    kernlift_free_staging(backup->copy);
    free(backup->log.before);
}

#endif
