/* kernlift runtime: what a call keeps on the device because its kernel may run in vain, as one that finds its own ranges does. */
#ifndef KERNLIFT_ROUNDS_H
#define KERNLIFT_ROUNDS_H

#include "pool.h"
#include "residence.h"

/* How often a kernel may run while it finds the ranges of its checked arrays. */
#define KERNLIFT_MAX_ROUNDS 64
/* Where in the record of misses the element lies that missed accesses are sent to. */
#define KERNLIFT_SPARE_ELEMENT 16

static inline size_t kernlift_size_of_misses(const kernlift_array *array) {
    return KERNLIFT_SPARE_ELEMENT + kernlift_round_up(array->element_size, 4);
}

static inline void kernlift_prepare_checks(kernlift_array *array) {
    kernlift_call *call = array->call;
    int *record = (int *)kernlift_allocated(call, calloc(1, kernlift_size_of_misses(array)));
    if (!record) return;
    record[0] = INT_MAX, record[1] = INT_MIN;
    array->device.misses = kernlift_take_buffer(call, kernlift_size_of_misses(array));
    if (kernlift_ok(call)) kernlift_device_write(call, array->device.misses, 0, record, kernlift_size_of_misses(array));
    free(record);
}

static inline kernlift_interval kernlift_span_in_window(const kernlift_array *array) {
    kernlift_interval span = {UINTPTR_MAX, 0};
    for (size_t at = 0; at < array->host.segment_count; at++) {
        const kernlift_segment *segment = &array->host.segments[at];
        span = kernlift_hull(span, kernlift_interval_at(kernlift_offset_in(array->device.window, segment->host), segment->size));
    }
    return span;
}

/* Keeps a copy of an array that the kernel is about to change in a window. */
static inline void kernlift_keep_before(kernlift_array *array) {
    const kernlift_interval span = kernlift_span_in_window(array);
    array->device.before = kernlift_take_buffer(array->call, span.end - span.start);
    if (!array->device.before) return;
    kernlift_device_copy(array->call, array->device.before, 0, array->device.buffer, span.start, span.end - span.start);
    if (kernlift_ok(array->call)) return;
    kernlift_device_free(array->device.before);
    array->device.before = NULL;
}

/* The same for one that it changes in the host's memory. */
static inline void kernlift_keep_before_on_host(kernlift_array *array) {
    array->host.before = kernlift_take_staging(array->call, array->host.size);
    if (array->host.before) memcpy(array->host.before, (const void *)array->host.segments->host, array->host.size);
}

/* Frees such a copy, after putting it back if the launch `is_in_vain`. */
static inline void kernlift_end_before(kernlift_array *array, int is_in_vain) {
    kernlift_call *owner = kernlift_owner(array->call);
    kernlift_interval span;
    if (array->host.before) {
        if (is_in_vain) memcpy((void *)array->host.segments->host, array->host.before, array->host.size);
        kernlift_free_staging(array->host.before);
        array->host.before = NULL;
    }
    if (!array->device.before) return;
    span = kernlift_span_in_window(array);
    owner->device = array->call->device;
    if (is_in_vain) kernlift_device_copy(owner, array->device.buffer, span.start, array->device.before, 0, span.end - span.start);
    if (!kernlift_ok(owner)) kernlift_stop(owner);
    kernlift_return_buffer(array->call, array->device.before, span.end - span.start);
    array->device.before = NULL;
    array->device.in_place = 0;
}

/* Takes the buffer away from an array that is only read, and is about to be widened. */
static inline void kernlift_keep_narrower(kernlift_array *array) {
    if (array->device.in_place || kernlift_is_written(array) || array->host.segment_count == 0) return;
    array->narrower.buffer = array->device.buffer;
    array->narrower.range = kernlift_range_of(array);
    array->device.buffer = NULL;
}

static inline void kernlift_drop_narrower(kernlift_array *array) {
    if (array->narrower.buffer) kernlift_device_free(array->narrower.buffer);
    array->narrower.buffer = NULL;
}

static inline void kernlift_send_part(const kernlift_array *array, uintptr_t start, uintptr_t end) {
    if (start == end || !kernlift_ok(array->call)) return;
    kernlift_trace_copy(array->call, array->name, KERNLIFT_TO_DEVICE, end - start);
    kernlift_device_write(array->call, array->device.buffer, start - array->host.segments->host, (const void *)start, end - start);
}

/* Fills a widened array's buffer from the one before, and sends only what that lacks. */
static inline void kernlift_send_flanks(kernlift_array *array) {
    const kernlift_interval whole = kernlift_range_of(array), had = array->narrower.range;
    kernlift_device_copy(array->call, array->device.buffer, had.start - whole.start, array->narrower.buffer, 0, had.end - had.start);
    kernlift_send_part(array, whole.start, had.start);
    kernlift_send_part(array, had.end, whole.end);
    kernlift_drop_narrower(array);
}

#endif
