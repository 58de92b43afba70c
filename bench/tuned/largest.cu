// counted: 1048576
#include "cuda.h"

#define BLOCKS 1024

/* The numbers are positive, so their bits order them. Below those stands the complement of the place. */
static __global__ void kernel(int n, const float *__restrict__ x, unsigned long long *best) {
    float most = 0;
    int first = 0;
#pragma unroll 4
    for (int at = (blockIdx.x * 256 + threadIdx.x) * 4; at < n; at += BLOCKS * 256 * 4) {
        const Four<float> values = four(x + at);
        for (int k = 0; k < 4; k++)
            if (values.at[k] > most) most = values.at[k], first = at + k;
    }
    unsigned long long key = (unsigned long long)__float_as_uint(most) << 32 | (unsigned)~first;
    for (int width = 16; width > 0; width /= 2) key = max(key, __shfl_down_sync(~0u, key, width));
    if (threadIdx.x % 32 == 0) atomicMax(best, key);
}

extern "C" float largest(int n, const float *x, int *place) {
    static Buffer<float> xs;
    static Buffer<unsigned long long> best;
    struct {
        int place;
        float most;
    } key = {};
    xs.put(x, n), best.put(&key, 1);
    kernel<<<BLOCKS, 256>>>(n, xs.items, best.items);
    best.get(&key, 1);
    *place = ~key.place;
    return key.most;
}
