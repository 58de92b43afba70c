/* What the hand-tuned CUDA programs share. Their first lines give the size for scripts/bench-counts. Unless a
 * program checks its bounds, it needs a multiple of 64. */
#ifndef TUNED_CUDA_H
#define TUNED_CUDA_H

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "a CUDA call failed: %s\n", cudaGetErrorString(status));
    exit(1);
}

/* An array on the device that is allocated once. A static one is kept from call to call. */
template <class Item> struct Buffer {
    Item *items = nullptr;

    ~Buffer() { cudaFree(items); }
    Item *room(size_t count) {
        if (!items) check(cudaMalloc((void **)&items, count * sizeof(Item)));
        return items;
    }
    Item *put(const void *host, size_t count) {
        check(cudaMemcpy(room(count), host, count * sizeof(Item), cudaMemcpyHostToDevice));
        return items;
    }
    void get(void *host, size_t count) {
        check(cudaGetLastError());
        check(cudaMemcpy(host, items, count * sizeof(Item), cudaMemcpyDeviceToHost));
    }
};

/* What a thread moves with wide loads and stores. */
template <class Item> struct alignas(16) Four {
    Item at[4];
};

template <class Item> static __device__ Four<Item> &four(const Item *first) { return *(Four<Item> *)first; }

static __device__ inline double warp_sum(double value) {
    for (int width = 16; width > 0; width /= 2) value += __shfl_down_sync(~0u, value, width);
    return value;
}

static inline unsigned blocks(int count, int size) { return (count + size - 1) / size; }

#endif
