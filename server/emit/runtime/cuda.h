/* kernlift runtime for CUDA. Generated files include only this header. */
#ifndef KERNLIFT_CUDA_H
#define KERNLIFT_CUDA_H

#include <cuda_runtime.h>

#include "block.h"
#include "cuda_groups.h"

typedef struct {
    kernlift_driver driver;
    int device;
} kernlift_cuda;

typedef struct {
    kernlift_team team;
    kernlift_cuda others[KERNLIFT_MAX_TEAM - 1];
} kernlift_cuda_team;

extern "C" {
KERNLIFT_SHARED(kernlift_cuda, kernlift_cuda_1);
KERNLIFT_SHARED(kernlift_cuda_team, kernlift_cuda_team_1);
}

/* Fails the call if a CUDA function did. Returns whether the call is still good. */
static inline int kernlift_check(kernlift_call *call, const char *function, cudaError_t status) {
    if (status == cudaSuccess) return kernlift_ok(call);
    /* Clears the error, which would otherwise be blamed on the next launch. */
    (void)cudaGetLastError();
    return kernlift_fail(call, "%s failed with error %d (%s)", function, (int)status, cudaGetErrorString(status));
}

static inline kernlift_driver *kernlift_device_driver(void) { return &kernlift_cuda_1.driver; }

static inline kernlift_team *kernlift_device_team(void) { return &kernlift_cuda_team_1.team; }

static inline kernlift_cuda *kernlift_state(int device) {
    return device > 0 ? &kernlift_cuda_team_1.others[device - 1] : &kernlift_cuda_1;
}

/* The device that the program's own CUDA code was using on this thread, or -1 outside a call. */
static KERNLIFT_THREAD_LOCAL int kernlift_own_device = -1;

static inline void kernlift_device_leave(void) {
    int current = 0;
    if (kernlift_own_device >= 0 && cudaGetDevice(&current) == cudaSuccess && current != kernlift_own_device &&
        cudaSetDevice(kernlift_own_device) != cudaSuccess)
        (void)cudaGetLastError();
    kernlift_own_device = -1;
}

static inline void kernlift_device_enter(kernlift_call *call) {
    if (kernlift_own_device < 0) {
        /* An error that the program has left would be blamed on our launch. */
        (void)cudaGetLastError();
        kernlift_check(call, "cudaGetDevice", cudaGetDevice(&kernlift_own_device));
    }
    kernlift_check(call, "cudaSetDevice", cudaSetDevice(kernlift_state(call->device)->device));
}

/* Among several devices, another may have been used last. Returns 0 if the call has failed. */
static inline int kernlift_return_to_device(kernlift_call *call) {
    if (call->block && call->block->team_size > 1) kernlift_device_enter(call);
    return kernlift_ok(call);
}

/* Opens the call's device: one that KERNLIFT_DEVICE names, or else the next of all. Returns 0 if there are not that many. */
static inline int kernlift_open_chosen(kernlift_call *call) {
    const char *wanted = kernlift_variable("KERNLIFT_DEVICE");
    kernlift_choice choice;
    cudaDeviceProp properties;
    size_t available = 0, total = 0;
    choice.count = choice.chosen_count = 0;
    if (!kernlift_check(call, "cudaGetDeviceCount", cudaGetDeviceCount(&choice.count))) return 0;
    choice.count = (int)kernlift_min(choice.count, KERNLIFT_MAX_DEVICES);
    for (int device = 0; device < choice.count; device++) {
        if (!wanted) kernlift_choose(&choice, device);
        if (!wanted && device != call->device) continue;
        if (!kernlift_check(call, "cudaGetDeviceProperties", cudaGetDeviceProperties(&properties, device))) return 0;
        snprintf(choice.names[device], sizeof *choice.names, "%s", properties.name);
    }
    if (wanted) kernlift_choose_wanted(call, &choice, wanted);
    if (!kernlift_ok(call) || call->device >= choice.chosen_count) return 0;

    kernlift_cuda *state = kernlift_state(call->device);
    state->device = choice.chosen[call->device];
    kernlift_append(state->driver.device, "%s", choice.names[state->device]);
    kernlift_trace(call, "device %s", state->driver.device);
    kernlift_device_enter(call);
    /* This also creates the context. */
    if (kernlift_ok(call)) kernlift_check(call, "cudaMemGetInfo", cudaMemGetInfo(&available, &total));
    state->driver.memory = state->driver.largest_buffer = 0.9 * (double)available;
    return kernlift_ok(call);
}

static inline void kernlift_device_open(kernlift_call *call) {
    if (!kernlift_open_chosen(call)) kernlift_fail(call, "there is no CUDA device");
}

static inline int kernlift_device_join(kernlift_call *call) {
    return kernlift_open_chosen(call) && kernlift_admit(&kernlift_state(call->device)->driver);
}

static inline void *kernlift_device_allocate(kernlift_call *call, size_t size) {
    void *buffer = NULL;
    if (!kernlift_return_to_device(call)) return NULL;
    const cudaError_t status = cudaMalloc(&buffer, size);
    kernlift_check(call, "cudaMalloc", status);
    return status == cudaSuccess ? buffer : NULL;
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

static inline void kernlift_device_write_strips(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                                kernlift_strips strips) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy2D", cudaMemcpy2D((char *)buffer + offset, strips.pitch, host, strips.pitch, strips.width,
                                                      (size_t)strips.count, cudaMemcpyHostToDevice));
}

static inline void kernlift_device_read_strips(kernlift_call *call, void *buffer, size_t offset, void *host,
                                               kernlift_strips strips) {
    if (!kernlift_return_to_device(call)) return;
    kernlift_check(call, "cudaMemcpy2D", cudaMemcpy2D(host, strips.width, (char *)buffer + offset, strips.pitch, strips.width,
                                                      (size_t)strips.count, cudaMemcpyDeviceToHost));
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
    const int own = call->device;
    for (call->device = call->block ? call->block->team_size - 1 : 0; call->device >= 0; call->device--) {
        kernlift_return_to_device(call);
        kernlift_check(call, "a kernel", cudaStreamSynchronize(0));
    }
    call->device = own;
}

/* A failure here can only leak memory, so the results stand. */
static inline void kernlift_device_free(void *buffer) {
    if (cudaFree(buffer) != cudaSuccess) (void)cudaGetLastError();
}

/* The device pointer that stands for an array's base: element `origin` is the start of the buffer. */
static inline void *kernlift_pointer(const kernlift_array *array) {
    return (void *)((uintptr_t)array->buffer - (uintptr_t)array->origin * array->element_size);
}

static inline int *kernlift_misses(const kernlift_array *array) { return (int *)array->misses; }

typedef struct {
    dim3 grid, block;
} kernlift_shape;

/* The launch of a kernel that finds its x * y * z iterations in the way that `by` names. The grid may be too short
 * in y and z, so kernels stride over those. If the call fails, the grid is empty and launching it runs nothing. */
static inline kernlift_shape kernlift_shape_for(kernlift_call *call, int by, long long x, long long y, long long z) {
    const long long counts[3] = {x, y, z}, limits[3] = {1024, 1024, 64};
    kernlift_spread grid;
    kernlift_shape shape = {dim3(0), dim3(1)};
    if (!kernlift_return_to_device(call) || !kernlift_choose_grid(call, by, counts, 1024, limits, &grid)) return shape;
    if (grid.groups[0] > INT_MAX) {
        kernlift_fail(call, "%lld threads are too many", x);
        return shape;
    }
    shape.block = dim3((unsigned)grid.group[0], (unsigned)grid.group[1], (unsigned)grid.group[2]);
    shape.grid = dim3((unsigned)grid.groups[0], (unsigned)kernlift_min(grid.groups[1], 65535),
                      (unsigned)kernlift_min(grid.groups[2], 65535));
    call->launch_started = kernlift_now();
    return shape;
}

/* Checks the launch just made, and waits for its kernel unless the call defers that. */
static inline void kernlift_launched(kernlift_call *call) {
    if (!kernlift_check(call, "the launch", cudaGetLastError())) return;
    call->enqueued = 1;
    if (call->defers)
        kernlift_owner(call)->pending_count = 1;
    else
        kernlift_check(call, "the kernel", cudaStreamSynchronize(0));
    call->launched = kernlift_ok(call);
    kernlift_report_launch(call);
}

#endif
