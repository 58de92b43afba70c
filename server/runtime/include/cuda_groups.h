/* kernlift runtime: what the threads of a CUDA block do together. */
#ifndef KERNLIFT_CUDA_GROUPS_H
#define KERNLIFT_CUDA_GROUPS_H

#include <cuda_runtime.h>

#include "mapping.h"

#define KERNLIFT_HINT(text) _Pragma(#text)
#define KERNLIFT_UNROLL KERNLIFT_HINT(unroll)
#define KERNLIFT_UNROLL_BY(rounds) KERNLIFT_HINT(unroll rounds)

#define KERNLIFT_WITH(type, index, value) \
    for (type index = (type)(value), kernlift_once = ((void)index, 1); kernlift_once; kernlift_once = 0)

#define KERNLIFT_STRIDE(step, count)                                                                    \
    for (long long kernlift_thread = blockIdx.x * (long long)KERNLIFT_GROUP + threadIdx.x,              \
                   kernlift_each = ((count) - 1) / (gridDim.x * (long long)KERNLIFT_GROUP) + 1,         \
                   kernlift_at = kernlift_thread / (step) * (step) * kernlift_each + kernlift_thread % (step), \
                   kernlift_end = min(count, kernlift_at + kernlift_each * (step));                     \
         kernlift_at < kernlift_end; kernlift_at += (step))

/* A loop over this thread's iterations, in the way that `shape` names. */
#define KERNLIFT_SHARE(shape, type, index, count) \
    KERNLIFT_STRIDE(shape == KERNLIFT_BY_RUNS ? 1 : KERNLIFT_GROUP, count) KERNLIFT_WITH(type, index, kernlift_at)

/* The same for a nest, with its outer loops numbered as one. */
#define KERNLIFT_SHARE_ROWS(shape, row, rows, type, index, count)                   \
    KERNLIFT_STRIDE(shape == KERNLIFT_BY_RUNS ? 1 : KERNLIFT_GROUP, (rows) * count) \
    KERNLIFT_WITH(long long, row, kernlift_at / count) KERNLIFT_WITH(type, index, kernlift_at - row * count)

/* Gives what stands for an array of which the device has [first, end): a pointer into `copy`, if that has room. */
template <class Element, class Item, int length>
static __device__ Element *kernlift_shared_table(Element *array, long long first, long long end, Item (&copy)[length]) {
    const int threads = blockDim.x * blockDim.y * blockDim.z;
    if (end <= first || end - first > length) return array;
    for (int at = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; at < (int)(end - first); at += threads)
        copy[at] = array[first + at];
    __syncthreads();
    return (Element *)((size_t)copy - first * sizeof(Item));
}

/* The same where iteration `from` plus this thread's number reads only its own row of `width` items. Those of the
 * copy are an odd number apart, so that they lie in different banks. */
template <class Element, class Item, int length>
static __device__ Element *kernlift_shared_rows(Element *array, long long first, long long end, Item (&copy)[length],
                                                   long long width, long long from) {
    if (end <= first || width <= 0 || (width | 1) > length / blockDim.x) return array;
    const int columns = (int)width, pitch = columns | 1;
    const long long start = (from + (long long)blockIdx.x * blockDim.x) * width;
    for (int at = threadIdx.x; at < columns * (int)blockDim.x; at += blockDim.x)
        if (start + at >= first && start + at < end) copy[at / columns * pitch + at % columns] = array[start + at];
    __syncthreads();
    return (Element *)((size_t)&copy[threadIdx.x * pitch] - (start + threadIdx.x * width) * sizeof(Item));
}

/* The number of the iteration that a thread is at, within such a loop. */
#define KERNLIFT_TURN kernlift_at

/* Combines the values of a block's first `count` threads in order: within each warp, and then from warp to warp. */
template <int group, class Part, Part (*combine)(Part, Part)>
static __device__ void kernlift_combine(Part value, Part *partials, unsigned count = group) {
    const unsigned warp = group < 32 ? group : 32;
    __shared__ Part of_warps[group / warp];
    for (unsigned width = 1; width < warp; width *= 2) {
        unsigned words[(sizeof value + 3) / 4] = {0};
        Part later;
        memcpy(words, &value, sizeof value);
        for (unsigned &word : words) word = __shfl_down_sync(~0u >> (32 - warp), word, width);
        memcpy(&later, words, sizeof later);
        if (count == group || threadIdx.x + width < count) value = combine(value, later);
    }
    if (threadIdx.x % warp == 0) of_warps[threadIdx.x / warp] = value;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (unsigned at = 1; at * warp < count; at++) value = combine(value, of_warps[at]);
    partials[blockIdx.x] = value;
}

#define KERNLIFT_COMBINE(type, combine, partials, ...) kernlift_combine<KERNLIFT_GROUP, type, combine>(type{__VA_ARGS__}, partials)

/* Defines what launches one block that combines the partial results of `kernel` in order, and leaves that as the first. */
#define KERNLIFT_TOTAL(kernel, type, combine)                                                                   \
    static __global__ void __launch_bounds__(KERNLIFT_GROUP) kernel##_total(type *partials, long long count) {  \
        kernlift_total<KERNLIFT_GROUP, type, combine>(partials, count);                                         \
    }                                                                                                           \
    static void kernel##_start_total(void *partials, long long count) {                                         \
        void *values[] = {&partials, &count};                                                                   \
        cudaLaunchKernel<void(type *, long long)>(kernel##_total, dim3(1), dim3(KERNLIFT_GROUP), values, 0, 0); \
    }

template <int group, class Part, Part (*combine)(Part, Part)>
static __device__ void kernlift_total(Part *partials, long long count) {
    const long long each = (count - 1) / group + 1, first = threadIdx.x * each;
    Part value = first < count ? partials[first] : Part{};
    for (long long at = first + 1; at < min(first + each, count); at++) value = combine(value, partials[at]);
    kernlift_combine<group, Part, combine>(value, partials, (unsigned)((count - 1) / each + 1));
}

#endif
