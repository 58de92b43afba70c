/* Lets one hand-written kernel and launcher compile as C for OpenCL, and as C++ for CUDA. */
#include "cases.h"

#ifdef __cplusplus
#include "kernlift_runtime/cuda.h"

#define KERNEL(name, needs, ...) static __global__ void name __VA_ARGS__
#define ARRAY(type, name) type *name, long name##_first, long name##_end, int *name##_misses
#define AT(name, index) name[index]
#define ID(axis, number) (blockIdx.axis * (long)blockDim.axis + threadIdx.axis)
#define STRIDE(axis, number) (gridDim.axis * (long)blockDim.axis)
#define SHARED __shared__
#define BARRIER __syncthreads()
#define ATOMIC_MIN atomicMin
#define ATOMIC_MAX atomicMax

#define CAN_RUN(name) 1
#define VALUE(name) name
#define PASS(type, array) (type *)kernlift_pointer(&array), array.first, array.end, kernlift_misses(&array)
#define LAUNCH(name, x, y, z, ...)                                       \
    do {                                                                 \
        const kernlift_shape shape = kernlift_shape_for(&call, 0, x, y, z); \
        name<<<shape.grid, shape.block>>>(__VA_ARGS__);                  \
        kernlift_launched(&call);                                        \
    } while (0)
#else
#include "kernlift_runtime/opencl.h"

#define QUOTE(...) #__VA_ARGS__
#define KERNEL(name, needs, ...)                                                                 \
    static const char *const name##_source[] = {"kernel void " #name, QUOTE(__VA_ARGS__), NULL}; \
    static kernlift_program name = KERNLIFT_PROGRAM(#name, name##_source, needs);
#define ARRAY(type, name) global type *name, long name##_first, long name##_end, global int *name##_misses
#define AT(name, index) name[(index) - name##_first]
#define ID(axis, number) ((long)get_global_id(number))
#define STRIDE(axis, number) ((long)get_global_size(number))
#define SHARED local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_MIN atomic_min
#define ATOMIC_MAX atomic_max

#define CAN_RUN(name) kernlift_can_run(&call, &name)
#define VALUE(name) KERNLIFT_VALUE(name)
#define PASS(type, array) KERNLIFT_BUFFER(array), KERNLIFT_FIRST(array), KERNLIFT_END(array), KERNLIFT_MISSES(array)
#define LAUNCH(name, x, y, z, ...)                                                              \
    do {                                                                                        \
        const kernlift_argument arguments[] = {__VA_ARGS__};                                    \
        kernlift_launch(&call, &name, arguments, sizeof arguments / sizeof *arguments, x, y, z); \
    } while (0)
#endif

/* Declares `call`, and leaves the launcher if the work is to stay on the CPU. */
#define BEGIN(name, iterations) \
    kernlift_call call;         \
    if (!kernlift_begin(&call, name, iterations, iterations, KERNLIFT_EXACT)) return 0

/* Declares `name_array` for the pointer `name`, with the range [first, end). */
#define DECLARE(name, direction, layout, first, end)                                       \
    kernlift_array name##_array;                                                           \
    kernlift_declare(&call, &name##_array, #name, name, sizeof *name, direction, layout); \
    kernlift_cover(&name##_array, first, end)

/* Exactly `count` integers, so that the sanitizer sees any access beyond them: 0, step, 2 * step... */
__attribute__((unused)) static int *counting(int count, int step) {
    int *values = (int *)malloc(count * sizeof *values);
    for (int at = 0; at < count; at++) values[at] = at * step;
    return values;
}
