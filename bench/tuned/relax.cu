// counted: 128
#include "cuda.h"

#define ROWS 4

/* The rows are packed. A thread walks down a few, and keeps the values above and at its place in registers. */
static __global__ void average(int n, const double *__restrict__ grid, double *__restrict__ next) {
    const int j = blockIdx.x * 128 + threadIdx.x, first = 1 + blockIdx.y * ROWS;
    if (j < 1 || j >= n - 1) return;
    double above = grid[(first - 1) * n + j], own = grid[first * n + j];
#pragma unroll
    for (int row = 0; row < ROWS && first + row < n - 1; row++) {
        const int at = (first + row) * n + j;
        const double below = grid[at + n];
        next[at] = 0.25 * (above + below + grid[at - 1] + grid[at + 1]);
        above = own, own = below;
    }
}

static __global__ void copy(int n, const double *__restrict__ next, double *__restrict__ grid) {
    const int j = blockIdx.x * 128 + threadIdx.x, first = 1 + blockIdx.y * ROWS;
    if (j < 1 || j >= n - 1) return;
#pragma unroll
    for (int row = 0; row < ROWS && first + row < n - 1; row++) grid[(first + row) * n + j] = next[(first + row) * n + j];
}

extern "C" void relax(int n, int steps, double **grid, double **next) {
    static Buffer<double> packed[2];
    static double *const staged = (double *)malloc(n * n * sizeof *staged);
    double **const rows[2] = {grid, next};
    for (int at = 0; at < 2; at++) {
        for (int i = 0; i < n; i++) memcpy(staged + i * n, rows[at][i], n * sizeof *staged);
        packed[at].put(staged, n * n);
    }
    const dim3 all(blocks(n, 128), blocks(n - 2, ROWS));
    for (int step = 0; step < steps; step++) {
        average<<<all, 128>>>(n, packed[0].items, packed[1].items);
        copy<<<all, 128>>>(n, packed[1].items, packed[0].items);
    }
    for (int at = 0; at < 2; at++) {
        packed[at].get(staged, n * n);
        for (int i = 0; i < n; i++) memcpy(rows[at][i], staged + i * n, n * sizeof *staged);
    }
}
