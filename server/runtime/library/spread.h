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
    kernlift_add_interval(&array->part_written, kernlift_bytes_of(array, first, end));
    kernlift_add_interval(&array->part_used, kernlift_bytes_of(array, first, end));
}

KERNLIFT_API void kernlift_narrow_columns(kernlift_array *array, long long pitch, long long first, long long end) {
    array->pitch = llabs(pitch);
    if (first < end) kernlift_extend(&array->first_column, &array->end_column, first, end);
}

/* A new set of the bytes that the current part uses of an array, or with `written` changes. */
static inline kernlift_intervals kernlift_share_of(const kernlift_array *array, int written) {
    const long long width = array->end_column - array->first_column;
    kernlift_interval range = kernlift_range_of(array);
    const kernlift_intervals whole = kernlift_set_of(&range);
    const kernlift_intervals *pieces = written && array->part_written.count > 0 ? &array->part_written : array->slides ? &array->part_used : &whole;
    kernlift_intervals columns = {NULL, 0, 0}, share;
    if (width <= 0 || width >= array->pitch) return kernlift_within(pieces, &whole);
    for (long long start = array->first_column + kernlift_floor_div(array->first - array->first_column, array->pitch) * array->pitch;
         start < array->end; start += array->pitch)
        kernlift_add_interval(&columns, kernlift_common(range, kernlift_bytes_of(array, start, start + width)));
    share = kernlift_within(pieces, &columns);
    kernlift_clear(&columns);
    return share;
}

static inline int kernlift_travels(const kernlift_array *array) { return array->segment_count > 0 && !kernlift_is_watched(array); }

/* Takes the arrays off the devices whose changes on the host the block would not hear of. */
static inline void kernlift_recall_untracked(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        const kernlift_interval range = kernlift_bytes_of(array, array->whole_first, array->whole_end);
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
    if (!block || block->distribution_count == 0 || call->trial || kernlift_device_driver()->is_timed) return 0;
    block->team_size = kernlift_start_team(call);
    if (block->team_size == 1) return 0;
    if (!call->parts.may_spread || call->retracts) {
        kernlift_trace(call, "one device runs all the iterations");
        return 0;
    }
    for (const kernlift_window *window = block->windows; window; window = window->next) windows++;
    if (windows > KERNLIFT_MAX_WINDOWS * block->team_size) kernlift_close_windows(block);
    kernlift_survey(call);
    kernlift_divide(call);
    kernlift_recall_untracked(call);
    /* The arrays are about to lose their whole ranges. */
    call->measured = 0;
    kernlift_begin_pass(&call->parts, KERNLIFT_PLACING);
    return 1;
}

/* Starts again with empty devices. If that has not helped, the parts take turns on one. */
static inline int kernlift_make_room(kernlift_call *call) {
    kernlift_vacate(call->block);
    kernlift_begin_pass(&call->parts, KERNLIFT_PLACING);
    if (call->parts.has_made_room++) kernlift_begin_parts(call);
    return 0;
}

/* Gives the current part its arrays. Returns whether to launch it. */
static inline int kernlift_upload_share(kernlift_call *call) {
    const int is_placing = call->parts.stage == KERNLIFT_PLACING;
    kernlift_array *array;
    for (array = call->arrays; array; array = array->next) kernlift_enter_part(array);
    if (is_placing && !(kernlift_fits(call) && kernlift_has_room(call))) return kernlift_make_room(call);
    for (array = call->arrays; array && is_placing && kernlift_ok(call); array = array->next)
        if (kernlift_travels(array)) kernlift_cover_with_window(array);
    for (array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!kernlift_travels(array)) {
            if (!is_placing && !kernlift_is_watched(array)) kernlift_place(array);
        } else if (!kernlift_attach(array)) {
            kernlift_fail(call, "%s overlaps an array of another type", array->name);
        } else if (is_placing) {
            kernlift_intervals needed = kernlift_share_of(array, 0);
            kernlift_supply(array, &needed);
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
    const kernlift_waiting own = {partials->buffer, partials->size, partials->allocated, partials->call->device};
    if (parts->waiting_count == parts->waiting_capacity) {
        void *larger = kernlift_grow(partials->call, parts->waiting, &parts->waiting_capacity, sizeof own);
        if (!larger) return;
        parts->waiting = (kernlift_waiting *)larger;
    }
    parts->waiting[parts->waiting_count++] = own;
    partials->buffer = NULL;
}

/* Reads them, in the order of the iterations, unless the call has failed. */
static inline void kernlift_collect_waiting(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    const int device = call->device;
    if (parts->waiting_count > 0) kernlift_settle(call);
    for (size_t at = 0; at < parts->waiting_count; at++) {
        const kernlift_waiting *own = &parts->waiting[at];
        void *kept = kernlift_ok(call) ? kernlift_more_partials(call, own->size) : NULL;
        call->device = own->device;
        if (kept) kernlift_trace(call, "copy partial results to the host: %llu bytes", (unsigned long long)own->size);
        if (kept) kernlift_device_read(call, own->buffer, 0, kept, own->size);
        kernlift_keep_spare(call->block, own->buffer, own->allocated, own->device);
    }
    call->device = device;
    parts->waiting_count = 0;
}

static inline void kernlift_leave_share(kernlift_call *call) {
    const int has_run = call->parts.stage == KERNLIFT_LAUNCHING && call->parts.length > 0;
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        if (has_run && array->direction == KERNLIFT_PARTIALS) kernlift_leave_waiting(array);
        if (has_run && array->window && kernlift_is_written(array)) {
            kernlift_intervals written = kernlift_share_of(array, 1);
            kernlift_note_written(array, &written);
            kernlift_clear(&written);
            call->parts.has_stored = 1;
        }
        kernlift_evict(array);
        array->window = NULL;
    }
}

/* Goes on to the next part, or the next pass. */
static inline void kernlift_advance_spread(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    kernlift_leave_share(call);
    parts->from += parts->length;
    if (parts->from >= parts->count && parts->stage == KERNLIFT_PLACING) kernlift_begin_pass(parts, KERNLIFT_LAUNCHING);
    if (parts->from < parts->count) {
        kernlift_choose_share(call);
        return;
    }
    kernlift_collect_waiting(call);
    kernlift_recall_untracked(call);
    if (kernlift_ok(call)) kernlift_end_parts(call);
}

#endif
