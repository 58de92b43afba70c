/* kernlift runtime: a launch without exact ranges, on a device that reaches all of the program's memory.
 *
 * Nothing is copied there, and a kernel touches only what its loop does, so ranges only have to rule out overlaps.
 * A loose range is a bound that formulas give. An array that is only read needs not even that: its checked accesses
 * may roam up to the next memory that the loop writes. One that gets there ends the attempt, and the ranges are found after all.
 * Where the range of a written array is open too, that one is found in rounds as usual, while the others roam around it. */
#ifndef KERNLIFT_UNMEASURED_H
#define KERNLIFT_UNMEASURED_H

#include "rounds.h"

/* In bytes, either way. */
#define KERNLIFT_ROAMING (1LL << 40)

static inline int kernlift_is_unbounded(const kernlift_array *array) { return array->checked && !array->is_bounded; }

static inline int kernlift_is_widened(const kernlift_array *array) {
    return array->first != array->certain.first || array->end != array->certain.end;
}

/* Finds the elements around an array's range, or its start, among which nothing is written. Returns whether there are any. */
static inline int kernlift_find_room(kernlift_array *array) {
    const long long size = (long long)array->element_size;
    const uintptr_t start = array->base + (uintptr_t)array->first * array->element_size;
    long long below = -KERNLIFT_ROAMING, above = KERNLIFT_ROAMING;
    if (sizeof start < 8) return 0;
    for (const kernlift_array *other = array->call->arrays; other; other = other->next) {
        const long long from = (intptr_t)(other->base + (uintptr_t)other->first * other->element_size - start);
        const long long to = (intptr_t)(other->base + (uintptr_t)other->end * other->element_size - start);
        if (!kernlift_is_written(other) || !other->base || other->first >= other->end) continue;
        if (to <= 0)
            below = kernlift_max(below, to);
        else
            above = kernlift_min(above, from);
    }
    array->device.first = array->first + below / size;
    array->device.end = array->first + above / size;
    return above >= size;
}

/* Whether the call's device reaches all memory, and nothing else needs exact ranges. Starts the driver to tell. */
static inline int kernlift_reaches_all(kernlift_call *call) {
    if (!kernlift_ok(call) || call->objection || call->verification || kernlift_get_settings()->memory > 0) return 0;
    if (call->block && (call->block->distribution_count > 0 || call->block->windows)) return 0;
    kernlift_start_driver(call);
    return kernlift_ok(call) && kernlift_shares_memory(call) && kernlift_device_driver()->shares_addresses;
}

/* Settles for the ranges as they are, which do not overlap. Returns whether the device allows that. */
static inline int kernlift_leave_unmeasured(kernlift_call *call) {
    kernlift_array *array;
    int roams = 0, has_open_store = 0;
    if (!kernlift_reaches_all(call)) return 0;
    for (array = call->arrays; array; array = array->next) {
        const double farthest = (double)kernlift_max(llabs(array->first), llabs(array->end)) * (double)array->element_size;
        if (!kernlift_is_unbounded(array) && !kernlift_is_widened(array)) continue;
        if ((double)array->base <= farthest || 2 * farthest > kernlift_device_driver()->largest_buffer) return 0;
        if (kernlift_is_unbounded(array) && !kernlift_find_room(array)) return 0;
        roams |= kernlift_is_unbounded(array);
        has_open_store |= kernlift_is_written(array);
    }
    /* Only what surely exists can be saved. */
    if (roams && has_open_store) return 0;
    for (array = call->arrays; array; array = array->next) {
        array->roams = kernlift_is_unbounded(array);
        array->is_loose = array->roams || kernlift_is_widened(array);
        array->checked = 0;
        if (array->is_loose) kernlift_trace(call, "leave the range of %s open", array->name);
    }
    call->roams = roams;
    return 1;
}

/* Narrows an array's room to the readable mappings around its start. Returns whether there are any. */
static inline int kernlift_keep_to_mappings(kernlift_array *array) {
    const long long size = (long long)array->element_size;
    const uintptr_t start = array->base + (uintptr_t)array->first * array->element_size;
    unsigned long long low = 0, high = 0;
#ifdef KERNLIFT_LINUX
    unsigned long long from, to;
    char right;
    int joined = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    /* A static array may begin in the program's file, and go on in the mapping after that. */
    while (maps && joined < 2 && fscanf(maps, "%llx-%llx %c%*[^\n]", &from, &to, &right) == 3) {
        if (high > start && (from != high || right != 'r')) break;
        if (right == 'r') low = high > start ? low : from, high = to, joined += high > start;
    }
    if (maps) fclose(maps);
#endif
    if (start < low || start >= high) return 0;
    array->device.first = kernlift_max(array->device.first, array->first - (long long)(start - low) / size);
    array->device.end = kernlift_min(array->device.end, array->first + (long long)(high - start) / size);
    return 1;
}

KERNLIFT_API void kernlift_let_roam(kernlift_call *call, int may_mislead) {
    call->lets_roam = kernlift_reaches_all(call);
    call->may_mislead = may_mislead;
}

/* Gives an array room for one round. A thread that follows a value which an unknown store should have replaced may go anywhere in it. */
static inline void kernlift_roam_in_round(kernlift_array *array) {
    const kernlift_call *call = array->call;
    if (!call->lets_roam || !array->checked || kernlift_is_written(array) || !array->base) return;
    array->roams = kernlift_find_room(array) && (!call->may_mislead || kernlift_keep_to_mappings(array));
    if (array->roams) kernlift_trace(call, "leave the range of %s open", array->name);
}

static inline void kernlift_share_loose(kernlift_array *array) {
    void *start = (void *)(array->base + (uintptr_t)array->first * array->element_size);
    array->device.buffer = kernlift_device_share(array->call, start, array->host.size > 0 ? array->host.size : 1, kernlift_is_written(array));
    array->device.in_place = 1;
}

/* Whether a loop surely writes all of an array, so that nothing else does meanwhile and a copy can be put back. */
static inline int kernlift_is_overwritten(const kernlift_array *array) {
    const int is_sure = !array->call->is_forced && !array->call->flag && !array->table;
    return is_sure && (array->direction == KERNLIFT_OUT || array->direction == KERNLIFT_INOUT);
}

/* Whether any roaming access has come to memory that is written. */
static inline int kernlift_has_strayed(kernlift_call *call) {
    for (const kernlift_array *array = call->arrays; array && kernlift_ok(call); array = array->next) {
        int missed[2] = {INT_MAX, INT_MIN};
        if (array->device.misses) kernlift_device_read(call, array->device.misses, 0, missed, sizeof missed);
        if (missed[0] <= missed[1]) return kernlift_ok(call);
    }
    return 0;
}

#endif
