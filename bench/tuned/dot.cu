// counted: 1048576
#include "cuda.h"

#define BLOCKS 1024

static __global__ void kernel(int count, const double2 *__restrict__ x, const double2 *__restrict__ y, double *parts) {
    __shared__ double of_warps[8];
    double sum = 0;
#pragma unroll 4
    for (int at = blockIdx.x * 256 + threadIdx.x; at < count; at += BLOCKS * 256) {
        const double2 a = x[at], b = y[at];
        sum += a.x * b.x + a.y * b.y;
    }
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int at = 1; at < 8; at++) sum += of_warps[at];
    parts[blockIdx.x] = sum;
}

extern "C" double dot_product(int n, const double *x, const double *y) {
    static Buffer<double2> xs, ys;
    static Buffer<double> sums;
    double parts[BLOCKS], sum = 0;
    xs.put(x, n / 2), ys.put(y, n / 2), sums.room(BLOCKS);
    kernel<<<BLOCKS, 256>>>(n / 2, xs.items, ys.items, sums.items);
    sums.get(parts, BLOCKS);
    for (double part : parts) sum += part;
    return sum;
}
