/* kernlift runtime: CUDA's errors, and which of them would only happen again. */
#ifndef KERNLIFT_CUDA_FAILURES_H
#define KERNLIFT_CUDA_FAILURES_H

#include "block_lifecycle.h"

/* A kernel whose launch fails this often in a row is not tried again. */
#define KERNLIFT_MAX_FAILURES 3
#define KERNLIFT_MAX_FAILING_KERNELS 32

typedef struct {
    const char *launcher, *name;
    long failures, error; /* atomic */
} kernlift_failing_kernel;

/* The count is atomic, and grows under the lock. */
static kernlift_failing_kernel kernlift_failing_kernels[KERNLIFT_MAX_FAILING_KERNELS];
static long kernlift_failing_count;

/* Whether an error means that the program has no code for the device, or none that its driver can read. */
static inline int kernlift_lacks_code(cudaError_t status) {
    /* By number, as older toolkits lack some names: 200 and 218 are for invalid code, and 221 to 223 for PTX. */
    const int number = (int)status;
    return status == cudaErrorNoKernelImageForDevice || number == 200 || number == 218 || (number >= 221 && number <= 223);
}

/* Fails the call if a CUDA function did. Returns whether the call is still good. */
static inline int kernlift_check_status(kernlift_call *call, const char *function, cudaError_t status) {
    if (status == cudaSuccess) return kernlift_ok(call);
    /* Clears the error, which would otherwise be blamed on the next launch. */
    (void)cudaGetLastError();
    return kernlift_fail(call, "%s failed with error %d (%s)%s", function, (int)status, cudaGetErrorString(status),
                         kernlift_lacks_code(status) ? "; build with nvcc -arch=all-major, or update the driver" : "");
}

/* The same, once the device is open. A fault in a kernel, or the watchdog, spoils the context for the rest of
 * the process. Such an error is sticky: it comes back from a query that could not fail otherwise. */
static inline int kernlift_check(kernlift_call *call, const char *function, cudaError_t status) {
    if (status == cudaSuccess) return kernlift_ok(call);
    const cudaError_t after = cudaStreamQuery(0);
    kernlift_check_status(call, function, status);
    if (after == cudaSuccess || after == cudaErrorNotReady) return 0;
    kernlift_lock();
    if (KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING) kernlift_abandon_driver(call->reason);
    kernlift_unlock();
    return 0;
}

static inline kernlift_failing_kernel *kernlift_find_failing(const kernlift_call *call) {
    for (long at = KERNLIFT_LOAD(kernlift_failing_count); at-- > 0;)
        if (kernlift_failing_kernels[at].launcher == call->launcher && kernlift_failing_kernels[at].name == call->name)
            return &kernlift_failing_kernels[at];
    return NULL;
}

/* Notes how a launch went. A hand-written kernel's failure may be due to its caller's arguments. */
static inline void kernlift_note_launch(const kernlift_call *call, cudaError_t status) {
    kernlift_failing_kernel *kernel = kernlift_find_failing(call);
    const int is_lasting = kernlift_lacks_code(status);
    if (status == cudaSuccess && kernel) KERNLIFT_STORE(kernel->failures, 0);
    if (status == cudaSuccess || (call->is_forced && !is_lasting)) return;
    kernlift_lock();
    if (!(kernel = kernlift_find_failing(call)) && kernlift_failing_count < KERNLIFT_MAX_FAILING_KERNELS) {
        kernel = &kernlift_failing_kernels[kernlift_failing_count];
        kernel->launcher = call->launcher;
        kernel->name = call->name;
        KERNLIFT_STORE(kernlift_failing_count, kernlift_failing_count + 1);
    }
    if (kernel) {
        KERNLIFT_STORE(kernel->error, (long)status);
        KERNLIFT_STORE(kernel->failures, is_lasting ? KERNLIFT_MAX_FAILURES : KERNLIFT_LOAD(kernel->failures) + 1);
    }
    kernlift_unlock();
}

/* Fails the call if its kernel has been given up. */
static inline void kernlift_recall_failure(kernlift_call *call) {
    kernlift_failing_kernel *kernel = kernlift_find_failing(call);
    if (kernel && KERNLIFT_LOAD(kernel->failures) >= KERNLIFT_MAX_FAILURES)
        kernlift_check_status(call, "an earlier launch", (cudaError_t)KERNLIFT_LOAD(kernel->error));
}

#endif
