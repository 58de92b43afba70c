// counted: 128
#include "cuda.h"

#define ROWS 16
#define STEPS 128

/* A block fetches the products of a few rows together. A thread then adds up each row, in the loop's order. */
static __global__ void multiply(int n, const double *__restrict__ a, const double *__restrict__ x, double *__restrict__ y) {
    __shared__ double products[ROWS][STEPS + 1];
    const int top = blockIdx.x * ROWS, thread = threadIdx.x;
    double sum = 0;
    for (int first = 0; first < n; first += STEPS) {
        if (first + thread < n) {
            const double factor = x[first + thread];
#pragma unroll
            for (int row = 0; row < ROWS; row++) products[row][thread] = a[(top + row) * n + first + thread] * factor;
        }
        __syncthreads();
        for (int step = 0; thread < ROWS && step < min(STEPS, n - first); step++) sum += products[thread][step];
        __syncthreads();
    }
    if (thread < ROWS) y[top + thread] = sum;
}

/* One block finds the norm and divides by it, so that no step waits for the host. */
static __global__ void normalise(int n, const double *__restrict__ y, double *__restrict__ x, double *norm) {
    __shared__ double of_warps[8];
    double sum = 0;
    for (int i = threadIdx.x; i < n; i += 256) sum += y[i] * y[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (double part : of_warps) sum += part;
    for (int i = threadIdx.x; i < n; i += 256) x[i] = y[i] / sqrt(sum);
    if (threadIdx.x == 0) *norm = sqrt(sum);
}

/* The size is a multiple of ROWS. */
extern "C" double power(int n, int steps, const double *a, double *x, double *y) {
    static Buffer<double> matrix, xs, ys, last;
    double norm = 0;
    matrix.put(a, n * n), xs.put(x, n), ys.room(n), last.room(1);
    for (int step = 0; step < steps; step++) {
        multiply<<<n / ROWS, STEPS>>>(n, matrix.items, xs.items, ys.items);
        normalise<<<1, 256>>>(n, ys.items, xs.items, last.items);
    }
    xs.get(x, n), ys.get(y, n), last.get(&norm, 1);
    return norm;
}
