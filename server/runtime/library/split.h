/* kernlift runtime: runs the iterations a few at a time on one device, as their arrays do not fit it
 * or its watchdog would end one launch for all. Nothing runs until a pass through the launcher's loop has
 * shown that every part fits. */
#ifndef KERNLIFT_SPLIT_H
#define KERNLIFT_SPLIT_H

#include "capacity.h"

#define KERNLIFT_MAX_PARTS 65536

static inline int kernlift_fail_for_memory(kernlift_call *call) {
    return kernlift_fail(call, "the arrays do not fit the device's memory, and the loop cannot be split so that they do");
}

/* Remembers the ranges of all the iterations. */
static inline void kernlift_divide(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        array->part.whole_first = array->first;
        array->part.whole_end = array->end;
        /* A part need not write all of its range. */
        if (array->direction == KERNLIFT_OUT || array->direction == KERNLIFT_INOUT) array->direction = KERNLIFT_UPDATE;
    }
}

static inline void kernlift_begin_parts(kernlift_call *call) {
    if (call->block) kernlift_evict_block(call->block);
    call->parts.stage = KERNLIFT_FITTING;
    call->parts.is_too_large = 1;
    call->parts.length = call->parts.count;
    call->device = 0;
}

/* Gives an array its range for the current part. One that is only read stays on the device while that is the same. */
static inline void kernlift_enter_part(kernlift_array *array) {
    const long long first = array->first, end = array->end;
    array->first = array->part.whole_first;
    array->end = array->part.whole_end;
    if (array->part.slides) kernlift_clip(array, array->part.first, array->part.end);
    if (array->first != first || array->end != end) kernlift_evict(array);
    array->host.size = array->host.segment_count = 0;
    kernlift_measure(array);
}

/* Room for `size` more bytes of partial results. NULL after a failure. */
static inline void *kernlift_more_partials(kernlift_call *call, size_t size) {
    kernlift_parts *parts = &call->parts;
    void *larger = kernlift_allocated(call, realloc(parts->partials, parts->partials_size + size));
    if (!larger) return NULL;
    parts->partials = (unsigned char *)larger;
    parts->partials_size += size;
    return parts->partials + parts->partials_size - size;
}

static inline void kernlift_log_changes(const kernlift_array *array) {
    const kernlift_undo_log *log = array->part.undo_log;
    const size_t offset = array->host.segments->host - log->range.start;
    for (size_t at = 0; at < array->host.size; at++) {
        if (array->host.snapshot[at] == array->host.staged[at] || log->is_changed[offset + at]) continue;
        log->before[offset + at] = array->host.snapshot[at];
        log->is_changed[offset + at] = 1;
    }
}

/* Stores the results of the part that has run. */
static inline void kernlift_leave_part(kernlift_call *call) {
    kernlift_download(call);
    for (kernlift_array *array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!kernlift_is_written(array) || kernlift_is_watched(array)) continue;
        if (array->direction == KERNLIFT_PARTIALS) {
            void *kept = kernlift_more_partials(call, array->host.size);
            if (kept) memcpy(kept, array->host.staged, array->host.size);
        } else if (array->host.staged) {
            if (array->part.undo_log) kernlift_log_changes(array);
            kernlift_store(array);
        }
        call->parts.has_stored |= array->direction != KERNLIFT_PARTIALS && !array->is_output;
        kernlift_evict(array);
        kernlift_free_staging(array->host.staged);
        array->host.staged = NULL;
    }
    call->launched = call->downloaded = 0;
}

/* Leaves the call as if one launch had run, with the groups of all parts. */
static inline void kernlift_end_parts(kernlift_call *call) {
    kernlift_array *partials = kernlift_find_partials(call);
    call->launched = call->downloaded = 1;
    if (!partials) return;
    partials->host.staged = call->parts.partials;
    partials->end = (long long)(call->parts.partials_size / partials->element_size);
    call->parts.partials = NULL;
}

/* Whether the parts should be shorter for the watchdog's sake, and can be. */
static inline int kernlift_is_too_long(const kernlift_call *call) {
    const kernlift_parts *parts = &call->parts;
    return kernlift_may_time_out(call) && parts->length > 1 && parts->count / parts->length < KERNLIFT_MAX_PARTS;
}

static inline void kernlift_halve_parts(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    if (parts->length == 1 || parts->count / parts->length >= KERNLIFT_MAX_PARTS) kernlift_fail_for_memory(call);
    parts->length = kernlift_ceil_div(parts->length, 2);
    parts->from = 0;
    if (kernlift_is_auto(call) && call->work / (double)parts->count * (double)parts->length < call->unit.min_work)
        kernlift_fail(call, KERNLIFT_TOO_LITTLE);
}

/* Goes on to the next part, or the next pass. */
static inline void kernlift_advance_split(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    if (parts->stage == KERNLIFT_IN_PARTS) {
        kernlift_leave_part(call);
        parts->from += parts->length;
        if (parts->from >= parts->count && kernlift_ok(call)) kernlift_end_parts(call);
    } else if (parts->is_too_large) {
        kernlift_halve_parts(call);
    } else if ((parts->from += parts->length) >= parts->count) {
        kernlift_trace(call, "split into %lld parts", kernlift_ceil_div(parts->count, parts->length));
        parts->stage = KERNLIFT_IN_PARTS;
        parts->from = 0;
    }
}

#endif
