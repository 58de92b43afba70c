/* kernlift runtime for CUDA. Generated files include only this header. */
#ifndef KERNLIFT_CUDA_H
#define KERNLIFT_CUDA_H

#ifdef KERNLIFT_CPU_ONLY
typedef int kernlift_nothing_to_build;
#endif
#ifndef KERNLIFT_CPU_ONLY
#include <float.h>
#include <math.h>

#include <cuda_runtime.h>

#include "table.h"

/* The launch bound of a kernel whose groups tuning may enlarge. */
#define KERNLIFT_LARGEST_GROUP_OF(group) ((group) > 512 ? (group) : 512)
#define KERNLIFT_LARGEST_GROUP KERNLIFT_LARGEST_GROUP_OF(KERNLIFT_GROUP)

/* That of one with square tiles. To fit more than two blocks at once, nvcc would spill a register tile. */
#define KERNLIFT_SQUARE_GROUPS KERNLIFT_SQUARE * KERNLIFT_SQUARE, 2

/* A file's kernels are loaded together, so a device that has code for one has it for all. */
struct kernlift_code {
    const void *probe;
    long errors[KERNLIFT_MAX_DEVICES]; /* atomic; of loading it, plus one, or 0 until that has been tried */
};

/* The library has no device code, so that a C++ compiler can build it. */
#ifdef KERNLIFT_LIBRARY
static inline kernlift_code *kernlift_code_of_unit(void) { return NULL; }
#else
#include "cuda_groups.h"
#include "cuda_memory.h"

static __global__ void kernlift_probe_kernel() {}

static inline kernlift_code *kernlift_code_of_unit(void) {
    static kernlift_code code = {(const void *)kernlift_probe_kernel, {0}};
    return &code;
}
#endif

/* The device pointer that stands for an array's base: element `origin` is the start of the buffer. */
static inline void *kernlift_pointer(const kernlift_array *array) {
    return (void *)((uintptr_t)array->device.buffer - (uintptr_t)array->device.origin * array->element_size);
}

static inline int *kernlift_misses(const kernlift_array *array) { return (int *)array->device.misses; }

typedef struct {
    dim3 grid, block;
} kernlift_shape;

static inline dim3 kernlift_dim3(const long long counts[3]) {
    return dim3((unsigned)counts[0], (unsigned)counts[1], (unsigned)counts[2]);
}

/* The launch of a kernel that finds its x * y * z iterations in the way that `by` names. The grid may be too short
 * in y and z, so kernels stride over those. If the call fails, the grid is empty and launching it runs nothing. */
KERNLIFT_API kernlift_shape kernlift_shape_for(kernlift_call *call, int by, long long x, long long y, long long z)
    KERNLIFT_SYMBOL(shape_for);

/* Checks the launch just made, and waits for its kernel unless the call defers that. */
KERNLIFT_API void kernlift_launched(kernlift_call *call) KERNLIFT_SYMBOL(launched);

/* A kernel with the sizes of its parameters, and what launches it. */
struct kernlift_entry {
    void (*kernel)(void);
    void (*start)(void (*kernel)(void), kernlift_shape shape, void **values);
    const size_t *sizes; /* with 0 after the last */

    void *address() { return this; }
};

template <class Kernel> static inline void kernlift_start_kernel(void (*kernel)(void), kernlift_shape shape, void **values) {
    cudaLaunchKernel<Kernel>((Kernel *)kernel, shape.grid, shape.block, values, 0, 0);
}

template <class... Parameters> static inline kernlift_entry kernlift_entry_of(void (*kernel)(Parameters...)) {
    static const size_t sizes[] = {sizeof(Parameters)..., 0};
    return {(void (*)(void))kernel, kernlift_start_kernel<void(Parameters...)>, sizes};
}

/* Says that KERNLIFT_TOTAL has been given this kernel. */
#define KERNLIFT_HAS_TOTAL(partials, kernel) ((partials).has_total = 1, (partials).total = kernel##_start_total)

#define KERNLIFT_KERNEL(kernel) kernlift_entry_of(kernel).address()

#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/optimisation.h"

KERNLIFT_BEGIN_COLD
#include "../library/cuda_launch.h"
KERNLIFT_END_COLD
#endif
#endif

#endif

/* Threads in a work group. */
#ifndef KERNLIFT_GROUP
#define KERNLIFT_GROUP 128
#endif
