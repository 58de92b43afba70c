// counted: 256
#include "cuda.h"

/* A sum in the loop's order has one thread, so blocks are small and each thread has many loads in flight. */
static __global__ void kernel(int n, const float *__restrict__ table, float *__restrict__ means,
                              float *__restrict__ variances) {
    const int column = blockIdx.x * 32 + threadIdx.x;
    float mean = 0, squares = 0;
#pragma unroll 32
    for (int row = 0; row < n; row++) mean += table[row * n + column];
    mean /= n;
#pragma unroll 32
    for (int row = 0; row < n; row++) {
        const float deviation = table[row * n + column] - mean;
        squares += deviation * deviation;
    }
    means[column] = mean;
    variances[column] = squares / n;
}

extern "C" void columns(int n, const float *table, float *means, float *variances) {
    static Buffer<float> in, out[2];
    in.put(table, n * n), out[0].room(n), out[1].room(n);
    kernel<<<n / 32, 32>>>(n, in.items, out[0].items, out[1].items);
    out[0].get(means, n), out[1].get(variances, n);
}
