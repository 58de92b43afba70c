/* kernlift runtime: runs a step of a block on several devices.
 *
 * The launcher's loop goes through the parts twice. The first pass sends each device what its parts
 * lack. The second launches them, and waits for none, so that the devices work at the same time. */
#ifndef KERNLIFT_SPREAD_H
#define KERNLIFT_SPREAD_H

#include "owners.h"
#include "split.h"

KERNLIFT_API void kernlift_narrow_writes(kernlift_array *array, long long first, long long end) {
    if (!kernlift_is_spread(array->call)) return;
    kernlift_add_interval(&array->part.written, kernlift_bytes_of(array, first, end));
    kernlift_add_interval(&array->part.used, kernlift_bytes_of(array, first, end));
}

KERNLIFT_API void kernlift_narrow_columns(kernlift_array *array, long long pitch, long long first, long long end) {
    array->part.pitch = llabs(pitch);
    if (first < end) kernlift_extend(&array->part.first_column, &array->part.end_column, first, end);
}

/* A new set of the bytes that the current part uses of an array, or with `written` changes. */
static inline kernlift_intervals kernlift_partition_of(const kernlift_array *array, int written) {
    const long long width = array->part.end_column - array->part.first_column;
    kernlift_interval range = kernlift_range_of(array);
    const kernlift_intervals whole = kernlift_set_of(&range);
    const kernlift_intervals *pieces = written && array->part.written.count > 0 ? &array->part.written : array->part.slides ? &array->part.used : &whole;
    kernlift_intervals columns = {NULL, 0, 0}, share;
    if (width <= 0 || width >= array->part.pitch) return kernlift_within(pieces, &whole);
    for (long long start = array->part.first_column + kernlift_floor_div(array->first - array->part.first_column, array->part.pitch) * array->part.pitch;
         start < array->end; start += array->part.pitch)
        kernlift_add_interval(&columns, kernlift_common(range, kernlift_bytes_of(array, start, start + width)));
    share = kernlift_within(pieces, &columns);
    kernlift_clear(&columns);
    return share;
}

static inline int kernlift_is_copied(const kernlift_array *array) { return array->host.segment_count > 0 && !kernlift_is_watched(array); }

/* Takes the arrays off the devices whose changes on the host the block would not hear of. */
static inline void kernlift_recall_untracked(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        const kernlift_interval range = kernlift_bytes_of(array, array->part.whole_first, array->part.whole_end);
        if (array->base && range.start < range.end && !kernlift_is_watched(array) && !kernlift_is_tracked(call->block, range))
            kernlift_hand_over(call->block, range, 1);
    }
}

static inline void kernlift_begin_pass(kernlift_parts *parts, int stage) {
    parts->stage = stage;
    parts->from = parts->length = 0;
}

/* Returns whether a call whose ranges are known goes to several devices. */
static inline int kernlift_begin_spread(kernlift_call *call) {
    kernlift_block *block = call->block;
    int windows = 0;
    if (!block || block->distribution_count == 0 || call->verification || kernlift_device_driver()->is_timed) return 0;
    block->device_count = kernlift_open_devices(call);
    if (block->device_count == 1) return 0;
    if (!call->parts.may_spread || call->may_roll_back) {
        kernlift_trace(call, "one device runs all the iterations");
        return 0;
    }
    for (const kernlift_window *window = block->windows; window; window = window->next) windows++;
    if (windows > KERNLIFT_MAX_WINDOWS * block->device_count) kernlift_close_windows(block);
    kernlift_measure_distributions(call);
    kernlift_divide(call);
    kernlift_recall_untracked(call);
    /* The arrays are about to lose their whole ranges. */
    call->measured = 0;
    kernlift_begin_pass(&call->parts, KERNLIFT_PLACING);
    return 1;
}

/* Starts again with empty devices. If that has not helped, the parts take turns on one. */
static inline int kernlift_retry_with_empty_devices(kernlift_call *call) {
    kernlift_evict_block(call->block);
    kernlift_begin_pass(&call->parts, KERNLIFT_PLACING);
    if (call->parts.has_retried++) kernlift_begin_parts(call);
    return 0;
}

/* Gives the current part its arrays. Returns whether to launch it. */
static inline int kernlift_upload_partition(kernlift_call *call) {
    const int is_placing = call->parts.stage == KERNLIFT_PLACING;
    kernlift_array *array;
    for (array = call->arrays; array; array = array->next) kernlift_enter_part(array);
    if (is_placing && !(kernlift_fits(call) && kernlift_fits_beside_block(call))) return kernlift_retry_with_empty_devices(call);
    for (array = call->arrays; array && is_placing && kernlift_ok(call); array = array->next)
        if (kernlift_is_copied(array)) kernlift_cover_with_window(array);
    for (array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!kernlift_is_copied(array)) {
            if (!is_placing && !kernlift_is_watched(array)) kernlift_place(array);
        } else if (!kernlift_attach(array)) {
            kernlift_fail(call, "%s overlaps an array of another type", array->name);
        } else if (is_placing) {
            kernlift_intervals needed = kernlift_partition_of(array, 0);
            kernlift_upload_missing(array, &needed);
            kernlift_clear(&needed);
        }
    }
    if (is_placing) return 0;
    kernlift_trace(call, "share %lld to %lld on device %d", call->parts.from,
                   kernlift_min(call->parts.from + call->parts.length, call->parts.count) - 1, call->device);
    call->defers = 1;
    return kernlift_ok(call);
}

/* Leaves a part's partial results on its device, as reading them would wait for its kernel. */
static inline void kernlift_leave_waiting(kernlift_array *partials) {
    kernlift_parts *parts = &partials->call->parts;
    const kernlift_waiting pending = {partials->device.buffer, partials->host.size, partials->device.allocated, partials->call->device};
    if (parts->waiting_count == parts->waiting_capacity) {
        void *larger = kernlift_grow(partials->call, parts->waiting, &parts->waiting_capacity, sizeof pending);
        if (!larger) return;
        parts->waiting = (kernlift_waiting *)larger;
    }
    parts->waiting[parts->waiting_count++] = pending;
    partials->device.buffer = NULL;
}

/* Reads them, in the order of the iterations, unless the call has failed. */
static inline void kernlift_collect_waiting(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    const int device = call->device;
    if (parts->waiting_count > 0) kernlift_synchronise(call);
    for (size_t at = 0; at < parts->waiting_count; at++) {
        const kernlift_waiting *pending = &parts->waiting[at];
        void *kept = kernlift_ok(call) ? kernlift_more_partials(call, pending->size) : NULL;
        call->device = pending->device;
        if (kept) kernlift_trace_copy(call, "partial results", KERNLIFT_TO_HOST, pending->size);
        if (kept) kernlift_device_read(call, pending->buffer, 0, kept, pending->size);
        kernlift_pool_buffer(call->block, pending->buffer, pending->allocated, pending->device);
    }
    call->device = device;
    parts->waiting_count = 0;
}

static inline void kernlift_leave_partition(kernlift_call *call) {
    const int has_run = call->parts.stage == KERNLIFT_LAUNCHING && call->parts.length > 0;
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        if (has_run && array->direction == KERNLIFT_PARTIALS) kernlift_leave_waiting(array);
        if (has_run && array->device.window && kernlift_is_written(array)) {
            kernlift_intervals written = kernlift_partition_of(array, 1);
            kernlift_note_written(array, &written);
            kernlift_clear(&written);
            call->parts.has_stored = 1;
        }
        kernlift_evict(array);
        array->device.window = NULL;
    }
}

/* Goes on to the next part, or the next pass. */
static inline void kernlift_advance_spread(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    kernlift_leave_partition(call);
    parts->from += parts->length;
    if (parts->from >= parts->count && parts->stage == KERNLIFT_PLACING) kernlift_begin_pass(parts, KERNLIFT_LAUNCHING);
    if (parts->from < parts->count) {
        kernlift_choose_partition(call);
        return;
    }
    kernlift_collect_waiting(call);
    kernlift_recall_untracked(call);
    if (kernlift_ok(call)) kernlift_end_parts(call);
}

#endif
