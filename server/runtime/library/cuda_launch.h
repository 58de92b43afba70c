/* kernlift runtime: the memory of CUDA devices, and the launches of kernels. */
#ifndef KERNLIFT_CUDA_LAUNCH_H
#define KERNLIFT_CUDA_LAUNCH_H

#include "cuda_device.h"
#include "table_launch.h"
#include "wrappers.h"

/* A single loop's buffers come from CUDA's own pool, which outlives a cudaDeviceReset as no list of ours would. They are
 * freed once their kernels have ended. A block's need not be, and only a plain buffer waits for that. */
static inline void *kernlift_device_allocate(kernlift_call *call, size_t size) {
    void *buffer = NULL;
    cudaError_t status = cudaErrorNotSupported;
    if (!kernlift_return_to_device(call)) return NULL;
#if CUDART_VERSION >= 11020
    if (!call->block && !call->is_forced && (status = cudaMallocAsync(&buffer, size, 0)) != cudaSuccess) (void)cudaGetLastError();
#endif
    if (status == cudaErrorNotSupported) status = cudaMalloc(&buffer, size);
    kernlift_check(call, "cudaMalloc", status);
    return status == cudaSuccess ? buffer : NULL;
}

/* Memory that cannot be pinned serves all the same. */
static inline void kernlift_device_pin(void *pages, size_t size) {
    if (cudaHostRegister(pages, size, cudaHostRegisterPortable) != cudaSuccess) (void)cudaGetLastError();
}

static inline void kernlift_device_unpin(void *pages) {
    if (cudaHostUnregister(pages) != cudaSuccess) (void)cudaGetLastError();
}

static inline void kernlift_device_start_write(kernlift_call *call, void *buffer, size_t offset, const void *host, size_t size) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy", cudaMemcpyAsync((char *)buffer + offset, host, size, cudaMemcpyHostToDevice, 0));
}

static inline void kernlift_device_write(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                         size_t size) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy", cudaMemcpy((char *)buffer + offset, host, size, cudaMemcpyHostToDevice));
}

static inline void kernlift_device_read(kernlift_call *call, void *buffer, size_t offset, void *host, size_t size) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy", cudaMemcpy(host, (char *)buffer + offset, size, cudaMemcpyDeviceToHost));
}

/* CUDA takes no pitch of 2 GiB or more. */
static inline void kernlift_copy_strips(kernlift_call *call, char *target, size_t target_pitch, const char *source,
                                        size_t source_pitch, kernlift_strips strips, cudaMemcpyKind kind) {
    if (!kernlift_return_to_device(call)) return;
    if (strips.pitch <= INT_MAX) {
        kernlift_check(call, "cudaMemcpy2D",
                       cudaMemcpy2D(target, target_pitch, source, source_pitch, strips.width, (size_t)strips.count, kind));
        return;
    }
    for (size_t at = 0; at < (size_t)strips.count && kernlift_ok(call); at++)
        kernlift_check(call, "cudaMemcpy", cudaMemcpy(target + at * target_pitch, source + at * source_pitch, strips.width, kind));
}

static inline void kernlift_device_write_strips(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                                kernlift_strips strips) {
    kernlift_copy_strips(call, (char *)buffer + offset, strips.pitch, (const char *)host, strips.pitch, strips,
                         cudaMemcpyHostToDevice);
}

static inline void kernlift_device_read_strips(kernlift_call *call, void *buffer, size_t offset, void *host,
                                               kernlift_strips strips) {
    kernlift_copy_strips(call, (char *)host, strips.width, (char *)buffer + offset, strips.pitch, strips,
                         cudaMemcpyDeviceToHost);
}

static inline void kernlift_device_copy(kernlift_call *call, void *target, size_t to, void *source, size_t from,
                                        size_t size) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy",
                   cudaMemcpy((char *)target + to, (char *)source + from, size, cudaMemcpyDeviceToDevice));
}

/* No CUDA device counts as sharing the host's memory. */
static inline void *kernlift_device_share(kernlift_call *call, void *, size_t, int) {
    kernlift_fail(call, "the device cannot use the host's memory");
    return NULL;
}

static inline void kernlift_device_wait(kernlift_call *call) {
    const int current = call->device;
    for (call->device = call->block ? call->block->device_count - 1 : 0; call->device >= 0; call->device--) {
        kernlift_return_to_device(call);
        kernlift_check(call, "a kernel", cudaStreamSynchronize(0));
    }
    call->device = current;
}

/* A failure here can only leak memory, so the results stand. */
static inline void kernlift_device_free(void *buffer) {
    if (cudaFree(buffer) != cudaSuccess) (void)cudaGetLastError();
}

KERNLIFT_API kernlift_shape kernlift_shape_for(kernlift_call *call, int by, long long x, long long y, long long z) {
    const long long counts[3] = {x, y, z}, limits[3] = {1024, 1024, 64};
    kernlift_geometry grid;
    kernlift_shape shape = {dim3(0), dim3(1)};
    if (!kernlift_return_to_device(call) || !kernlift_choose_grid(call, by, counts, KERNLIFT_LARGEST_GROUP_OF(call->unit.group), limits, &grid))
        return shape;
    for (int at = 0; at < 3; at++) {
        /* A kernel that numbers its iterations with an int must not count past its end. */
        const long long span = kernlift_group_span(by, at, grid.group[at]), last = at == 0 ? grid.groups[0] * span - 1 : counts[at] + 65535 * span;
        if (counts[at] <= INT_MAX ? last <= INT_MAX : at > 0 || grid.groups[0] <= INT_MAX) continue;
        kernlift_fail(call, "%lld threads are too many", counts[at]);
        return shape;
    }
    shape.block = dim3((unsigned)grid.group[0], (unsigned)grid.group[1], (unsigned)grid.group[2]);
    shape.grid = dim3((unsigned)grid.groups[0], (unsigned)kernlift_min(grid.groups[1], 65535),
                      (unsigned)kernlift_min(grid.groups[2], 65535));
    call->launch_started = kernlift_now();
    return shape;
}

static inline cudaError_t kernlift_launch_total(kernlift_call *call) {
    kernlift_array *partials = kernlift_partials_to_total(call);
    if (!partials) return cudaSuccess;
    partials->total(partials->device.buffer, partials->end);
    partials->host.size = partials->element_size;
    return cudaGetLastError();
}

KERNLIFT_API void kernlift_launched(kernlift_call *call) {
    const cudaError_t status = cudaGetLastError();
    if (kernlift_ok(call)) kernlift_note_launch(call, status);
    if (!kernlift_check(call, "the launch", status)) return;
    call->enqueued = 1;
    kernlift_check(call, "the launch", kernlift_launch_total(call));
    if (call->defers)
        kernlift_owner(call)->pending_count = 1;
    else
        kernlift_check(call, "the kernel", cudaStreamSynchronize(0));
    call->launched = kernlift_ok(call);
    kernlift_report_launch(call);
}

static inline int kernlift_device_can_run(kernlift_call *call, void *) { return kernlift_ok(call); }

static inline size_t kernlift_device_pass(const kernlift_array *array, int, kernlift_argument *arguments, void **pointer) {
    *pointer = kernlift_pointer(array);
    return kernlift_pass_value(arguments, pointer, sizeof *pointer);
}

/* CUDA takes the addresses of the arguments on trust, so their sizes are checked here, as OpenCL would. */
static inline void kernlift_device_launch(kernlift_call *call, void *kernel, const kernlift_argument *arguments, size_t count,
                                          int by, const long long threads[3]) {
    const kernlift_entry *entry = (const kernlift_entry *)kernel;
    size_t matching = 0;
    while (matching < count && arguments[matching].size == entry->sizes[matching]) matching++;
    if (matching < count || entry->sizes[count] != 0) {
        kernlift_fail(call, "the table does not match the kernel's parameter %d", (int)matching + 1);
        return;
    }
    void **values = (void **)kernlift_allocated(call, calloc(count + 1, sizeof *values));
    for (size_t at = 0; values && at < count; at++) values[at] = const_cast<void *>(arguments[at].value);
    const kernlift_shape shape = kernlift_shape_for(call, by, threads[0], threads[1], threads[2]);
    if (kernlift_ok(call)) {
        entry->start(entry->kernel, shape, values);
        kernlift_launched(call);
    }
    free(values);
}

#endif
