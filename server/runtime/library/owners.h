/* kernlift runtime: which device runs which iterations of a step. An iteration goes to the device
 * that owns its element of a distributed array. Any choice gives the same results. */
#ifndef KERNLIFT_OWNERS_H
#define KERNLIFT_OWNERS_H

#include "windows.h"

/* Each run of iterations is a launch, so a cycle is lengthened until a device has no more than this many. */
#define KERNLIFT_MAX_TURNS 16

KERNLIFT_API void kernlift_distribute(kernlift_block *block, const volatile void *array, long long cycle, int dimension) {
    kernlift_distribution *distribution = &block->distributions[block->distribution_count];
    if (block->distribution_count == KERNLIFT_MAX_DISTRIBUTIONS) return;
    memset(distribution, 0, sizeof *distribution);
    distribution->base = (uintptr_t)array;
    distribution->cycle = cycle;
    distribution->is_inner = dimension > 1;
    block->distribution_count++;
}

/* That of the array which a pointer leads to, or into. NULL if it is replicated. */
static inline kernlift_distribution *kernlift_distribution_of(const kernlift_array *array) {
    kernlift_block *block = array->call->block;
    for (kernlift_distribution *distribution = block->distributions; distribution < block->distributions + block->distribution_count; distribution++) {
        const long long offset = (intptr_t)(array->base - distribution->base);
        if (array->base && (offset == 0 || (distribution->low <= offset && offset < distribution->high))) return distribution;
    }
    return NULL;
}

KERNLIFT_API void kernlift_goes_with(const kernlift_array *array, long long first, long long stride, long long period) {
    const long long size = (long long)array->element_size, limit = (1LL << 48) / size;
    kernlift_parts *parts = &array->call->parts;
    kernlift_distribution *distribution = kernlift_distribution_of(array);
    if (parts->owner || !distribution || llabs(first) > limit || llabs(stride) > limit || llabs(period) > limit) return;
    if (distribution->is_inner && period != 0) distribution->period = llabs(period) * size;
    if (distribution->is_inner && distribution->period == 0) return;
    parts->owner = distribution;
    parts->position = (intptr_t)(array->base - distribution->base) + first * size;
    parts->stride = stride * size;
    if (distribution->is_inner) {
        parts->position -= kernlift_floor_div(parts->position, distribution->period) * distribution->period;
        parts->stride %= distribution->period;
    }
    if (distribution->row == 0) distribution->row = llabs(parts->stride);
}

/* The length of a bare pointer's array is unknown, so what the steps use of it is dealt out. */
static inline void kernlift_measure_distributions(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    const kernlift_distribution *owner = parts->owner;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        kernlift_distribution *distribution = array->host.segment_count > 0 ? kernlift_distribution_of(array) : NULL;
        const long long start = distribution ? (intptr_t)(array->host.segments->host - distribution->base) : 0;
        if (distribution) kernlift_extend(&distribution->low, &distribution->high, start, start + (long long)array->host.size);
    }
    /* Iterations that sweep over several rows, or far beyond what they use, are cut evenly. */
    if (owner && (double)llabs(parts->stride) * (double)(parts->count - 1) >=
                     (owner->is_inner ? (double)owner->period : 2.0 * (double)(owner->high - owner->low)))
        parts->owner = NULL;
}

/* Chooses the device for the iterations that come next, and how many it gets. */
static inline void kernlift_choose_partition(kernlift_call *call) {
    kernlift_parts *parts = &call->parts;
    const kernlift_distribution *distribution = parts->owner;
    const long long devices = call->block->device_count, cycle = distribution ? distribution->cycle : 0, stride = distribution ? parts->stride : 1;
    const long long low = distribution && !distribution->is_inner ? distribution->low : 0;
    const long long extent = !distribution ? parts->count : distribution->is_inner ? distribution->period : distribution->high - low;
    const long long position = (distribution ? parts->position : 0) + parts->from * stride - (cycle ? 0 : low);
    long long size = kernlift_ceil_div(extent, devices), number;
    if (cycle) {
        const long long row = kernlift_max(distribution->row, 1), turn = row * kernlift_min(cycle, extent / row + 1);
        size = turn * kernlift_ceil_div(extent, turn * devices * KERNLIFT_MAX_TURNS);
    }
    number = kernlift_floor_div(position, size);
    call->device = (int)(cycle ? number - kernlift_floor_div(number, devices) * devices : kernlift_max(0, kernlift_min(number, devices - 1)));
    parts->length = stride > 0   ? kernlift_ceil_div((number + 1) * size - position, stride)
                    : stride < 0 ? (position - number * size) / -stride + 1
                                 : parts->count;
}

#endif
