/* kernlift runtime: work areas of which each thread has a slice, so that their size limits the number of threads. */
#ifndef KERNLIFT_ARENAS_H
#define KERNLIFT_ARENAS_H

#include "windows.h"

/* The most bytes of slices on a CPU, and of slices that have to come back. Neither depends on the
 * machine, so that a reduction's result does not. */
#define KERNLIFT_CPU_ARENA (256.0 * (1 << 20))
#define KERNLIFT_OVERLAID_ARENA (32.0 * (1 << 20))
/* The most chunks on a CPU, and the most groups on a GPU. */
#define KERNLIFT_CPU_SLICES 256
#define KERNLIFT_GPU_SLICE_GROUPS 512

/* How many slices a thread has of an array, and how many the host has. */
static inline int kernlift_thread_slices(const kernlift_array *array) {
    return array->sharing == KERNLIFT_OVERLAID || array->sharing == KERNLIFT_MAPPED ? 2 : array->sharing != 0;
}
static inline int kernlift_host_slices(const kernlift_array *array) { return array->sharing != KERNLIFT_ALLOCATED; }

/* Chooses the number of threads, once the ranges and the device are known, and gives each its slices. */
static inline void kernlift_size_arenas(kernlift_call *call, double memory) {
    const int is_cpu = kernlift_device_driver()->shares_memory;
    const long long group = is_cpu ? 1 : call->unit.group;
    double each = 0, room = is_cpu && memory / 2 > KERNLIFT_CPU_ARENA ? KERNLIFT_CPU_ARENA : memory / 2;
    long long groups = kernlift_min(kernlift_ceil_div(call->iterations, group), is_cpu ? KERNLIFT_CPU_SLICES : KERNLIFT_GPU_SLICE_GROUPS);
    kernlift_array *array;
    if (call->iterations == 0) return;
    if (room > kernlift_device_driver()->largest_buffer / 2) room = kernlift_device_driver()->largest_buffer / 2;
    for (array = call->arrays; array; array = array->next) {
        each += (double)array->host.size * kernlift_thread_slices(array);
        if (array->sharing == KERNLIFT_OVERLAID && room > KERNLIFT_OVERLAID_ARENA) room = KERNLIFT_OVERLAID_ARENA;
    }
    if (each * (double)(group * groups) > room) groups = kernlift_max(2, (long long)(room / each) / group);
    call->most_threads = groups * group;
    for (array = call->arrays; array; array = array->next)
        if (array->sharing) array->copies = call->most_threads * kernlift_thread_slices(array) + kernlift_host_slices(array);
}

/* Lays the bytes that each thread has marked as written over the host's, in the order of the threads. */
static inline void kernlift_receive_overlaid(const kernlift_array *array, unsigned char *target) {
    const size_t size = array->host.size, all = size * (size_t)(2 * array->call->most_threads + 1);
    unsigned char *slices = (unsigned char *)kernlift_allocated(array->call, malloc(all));
    if (!slices) return;
    kernlift_trace_copy(array->call, array->name, KERNLIFT_TO_HOST, all);
    kernlift_device_read(array->call, array->device.buffer, 0, slices, all);
    memcpy(target, slices, size);
    for (size_t start = size; start < all && kernlift_ok(array->call); start += 2 * size)
        for (size_t at = 0; at < size; at++)
            if (slices[start + size + at]) target[at] = slices[start + at];
    free(slices);
}

#endif
