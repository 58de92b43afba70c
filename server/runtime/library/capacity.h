/* kernlift runtime: whether a call's arrays fit its device, and its work the time that a launch may take. */
#ifndef KERNLIFT_CAPACITY_H
#define KERNLIFT_CAPACITY_H

#include "transfer.h"

/* The bytes that a program may hold on a device. */
static inline double kernlift_memory_limit(const kernlift_call *call) {
    const double memory = kernlift_is_spread(call) ? kernlift_device_all()->memory : kernlift_device_driver()->memory;
    const double physical = kernlift_shares_memory(call) ? 1e30 : memory, chosen = kernlift_get_settings()->memory;
    return chosen > 0 && chosen < physical ? chosen : physical;
}

static inline double kernlift_bytes(const kernlift_array *array) {
    return kernlift_is_watched(array) ? 0 : (double)array->host.size * (double)array->copies;
}

/* Whether all of a call's arrays can be on the device at once. Partial results are too small to count. */
static inline int kernlift_fits(const kernlift_call *call) {
    const double largest = kernlift_is_spread(call) ? kernlift_device_all()->largest_buffer : kernlift_device_driver()->largest_buffer;
    double total = 0;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        if (kernlift_bytes(array) > largest) return 0;
        if (array->direction != KERNLIFT_PARTIALS) total += kernlift_bytes(array);
    }
    return total <= kernlift_memory_limit(call);
}

/* Whether a step's arrays fit beside what its block keeps on the device. */
static inline int kernlift_fits_beside_block(const kernlift_call *call) {
    double total = 0;
    for (const kernlift_window *window = call->block->windows; window; window = window->next)
        if (window->device == call->device) total += (double)window->capacity;
    for (const kernlift_row_table *table = call->block->tables; table; table = table->next) total += (double)table->size;
    for (const kernlift_array *array = call->arrays; array; array = array->next)
        if (array->host.segment_count > 0 && !(kernlift_may_stay(array) && kernlift_window_of(array))) total += kernlift_bytes(array);
    return total <= kernlift_memory_limit(call);
}

/* Whether the watchdog of a display might end a launch for the current part of the iterations. */
static inline int kernlift_may_time_out(const kernlift_call *call) {
    const kernlift_parts *parts = &call->parts;
    const double limit = kernlift_device_driver()->launch_limit;
    const double share = kernlift_is_split(call) ? (double)parts->length / (double)parts->count : 1;
    return limit > 0 && call->work * share > limit * (double)call->launches;
}

#endif
