/* kernlift runtime: chooses and opens CUDA devices, and makes one current for a call. */
#ifndef KERNLIFT_CUDA_DEVICE_H
#define KERNLIFT_CUDA_DEVICE_H

#include "cuda_failures.h"

/* What a multiprocessor surely does within a watchdog's two seconds, even with slow doubles. */
#define KERNLIFT_WATCHDOG_WORK 8e9

typedef struct {
    kernlift_driver driver;
    int device;
} kernlift_cuda;

typedef struct {
    kernlift_device_set all;
    kernlift_cuda others[KERNLIFT_MAX_CHOSEN - 1];
} kernlift_cuda_devices;

extern "C" {
KERNLIFT_SHARED(kernlift_cuda, kernlift_cuda_2);
KERNLIFT_SHARED(kernlift_cuda_devices, kernlift_cuda_devices_2);
}

static inline kernlift_driver *kernlift_device_driver(void) { return &kernlift_cuda_2.driver; }

static inline kernlift_device_set *kernlift_device_all(void) { return &kernlift_cuda_devices_2.all; }

static inline kernlift_cuda *kernlift_state(int device) {
    return device > 0 ? &kernlift_cuda_devices_2.others[device - 1] : &kernlift_cuda_2;
}

static inline void kernlift_load_code(kernlift_call *call, void *context) {
    const int device = *(const int *)context;
    cudaFuncAttributes attributes;
    cudaError_t status = cudaSetDevice(device);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, call->unit.code->probe);
    if (status != cudaSuccess) (void)cudaGetLastError();
    if (status == cudaSuccess || kernlift_lacks_code(status)) KERNLIFT_STORE(call->unit.code->errors[device], (long)status + 1);
}

/* Fails the call if the device of this index cannot run the kernels of the call's file. The driver is asked once, and may compile then. */
static inline int kernlift_check_code(kernlift_call *call, int device) {
    if (KERNLIFT_LOAD(call->unit.code->errors[device]) == 0) kernlift_drive_setup(call, kernlift_load_code, &device);
    const long known = KERNLIFT_LOAD(call->unit.code->errors[device]);
    return kernlift_check_status(call, "loading the kernel", (cudaError_t)(known ? known - 1 : 0));
}

/* The device that the program's own CUDA code was using on this thread, or -1 outside a call. */
static KERNLIFT_THREAD_LOCAL int kernlift_own_device = -1;

static inline int kernlift_device_is_entered(void) { return kernlift_own_device >= 0; }

static inline void kernlift_device_leave(void) {
    int current = 0;
    if (kernlift_own_device >= 0 && cudaGetDevice(&current) == cudaSuccess && current != kernlift_own_device &&
        cudaSetDevice(kernlift_own_device) != cudaSuccess)
        (void)cudaGetLastError();
    kernlift_own_device = -1;
}

static inline int kernlift_make_current(kernlift_call *call, int device) {
    if (kernlift_own_device < 0) {
        /* An error that the program has left would be blamed on our launch. */
        (void)cudaGetLastError();
        kernlift_check_status(call, "cudaGetDevice", cudaGetDevice(&kernlift_own_device));
    }
    return kernlift_check_status(call, "cudaSetDevice", cudaSetDevice(device));
}

/* This comes before the upload. A hand-written kernel may lie in a file that was built for other devices than this. */
static inline void kernlift_device_enter(kernlift_call *call) {
    const int device = kernlift_state(call->device)->device;
    if (kernlift_make_current(call, device) && !call->is_forced) kernlift_check_code(call, device);
    kernlift_recall_failure(call);
}

/* Among several devices, another may have been used last. Returns 0 if the call has failed. */
static inline int kernlift_return_to_device(kernlift_call *call) {
    if (call->block && call->block->device_count > 1) kernlift_make_current(call, kernlift_state(call->device)->device);
    return kernlift_ok(call);
}

static inline int kernlift_name_device(kernlift_call *call, kernlift_choice *choice, int device) {
    cudaDeviceProp properties;
    if (!kernlift_check_status(call, "cudaGetDeviceProperties", cudaGetDeviceProperties(&properties, device))) return 0;
    snprintf(choice->names[device], sizeof *choice->names, "%s", properties.name);
    return 1;
}

/* Has the device's pool keep some memory between calls, unless the program has it keep more. */
static inline void kernlift_keep_pool(int device) {
#if CUDART_VERSION >= 11020
    unsigned long long wanted = (unsigned long long)kernlift_spare_bytes(), kept = 0;
    cudaMemPool_t pool;
    if (cudaDeviceGetDefaultMemPool(&pool, device) != cudaSuccess ||
        cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept) != cudaSuccess ||
        (kept < wanted && cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &wanted) != cudaSuccess))
        (void)cudaGetLastError();
#endif
    (void)device;
}

/* Makes a device the call's own. That fails if another process has it to itself, or has filled it. */
static inline int kernlift_open_device(kernlift_call *call, kernlift_choice *choice, int device, int needs_code) {
    kernlift_cuda *state = kernlift_state(call->device);
    size_t available = 0, total = 0;
    int has_watchdog = 0, multiprocessors = 0;
    /* Asking about memory also creates the context. */
    if (!kernlift_name_device(call, choice, device) || !kernlift_make_current(call, device) ||
        !kernlift_check_status(call, "cudaMemGetInfo", cudaMemGetInfo(&available, &total)))
        return 0;
    if (needs_code && !kernlift_check_code(call, device)) return 0;
    if (cudaDeviceGetAttribute(&has_watchdog, cudaDevAttrKernelExecTimeout, device) != cudaSuccess ||
        cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device) != cudaSuccess)
        (void)cudaGetLastError();
    state->device = device;
    state->driver.memory = state->driver.largest_buffer = 0.9 * (double)available;
    state->driver.launch_limit = has_watchdog ? KERNLIFT_WATCHDOG_WORK * multiprocessors : 0;
    if (call->device == 0) kernlift_keep_pool(device);
    kernlift_append(state->driver.device, "%s", choice->names[device]);
    kernlift_trace(call, "device %s", state->driver.device);
    return 1;
}

/* Opens the first device from `first` on that works. If none does, the call fails as the last one did. */
static inline int kernlift_open_next(kernlift_call *call, kernlift_choice *choice, int first, int needs_code) {
    for (int device = first; device < choice->count; device++) {
        call->failed = 0;
        if (kernlift_open_device(call, choice, device, needs_code)) return 1;
        kernlift_trace(call, "pass over device %d: %s", device, call->reason);
    }
    return 0;
}

/* Opens the call's device: one that KERNLIFT_DEVICE names, or else the next that can run the kernels of the call's file.
 * Returns 0 if there are not that many. */
static inline int kernlift_open_chosen(kernlift_call *call) {
    const char *wanted = kernlift_variable("KERNLIFT_DEVICE");
    const int is_first = call->device == 0;
    kernlift_choice choice;
    choice.count = choice.chosen_count = 0;
    if (call->device >= KERNLIFT_MAX_CHOSEN) return 0;
    if (!kernlift_check_status(call, "cudaGetDeviceCount", cudaGetDeviceCount(&choice.count))) return 0;
    choice.count = (int)kernlift_min(choice.count, KERNLIFT_MAX_DEVICES);
    /* Where no device has code for this file, one may still have it for another. */
    if (!wanted)
        return kernlift_open_next(call, &choice, is_first ? 0 : kernlift_state(call->device - 1)->device + 1, 1) ||
               (is_first && kernlift_open_next(call, &choice, 0, 0));
    for (int device = 0; device < choice.count; device++)
        if (!kernlift_name_device(call, &choice, device)) return 0;
    kernlift_choose_wanted(call, &choice, wanted);
    return kernlift_ok(call) && call->device < choice.chosen_count &&
           kernlift_open_device(call, &choice, choice.chosen[call->device], !is_first);
}

static inline void kernlift_device_open(kernlift_call *call) {
    if (!kernlift_open_chosen(call)) kernlift_fail(call, "there is no CUDA device");
}

static inline int kernlift_device_join(kernlift_call *call) {
    return kernlift_open_chosen(call) && kernlift_limit_device_set(&kernlift_state(call->device)->driver);
}

#endif
