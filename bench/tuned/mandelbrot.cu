// counted: 128
#include "cuda.h"

/* A warp has 8 by 4 points, which leave the set at more nearly the same step than 32 in a row. */
static __global__ void kernel(int n, int limit, int *__restrict__ image) {
    const int column = blockIdx.x * 8 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    const double cx = 3.0 * column / n - 2, cy = 2.5 * row / n - 1.25;
    double x = 0, y = 0, xx = 0, yy = 0;
    int steps = 0;
#pragma unroll 4
    for (; steps < limit && xx + yy <= 4; steps++) {
        y = 2 * x * y + cy;
        x = xx - yy + cx;
        xx = x * x, yy = y * y;
    }
    image[row * n + column] = steps;
}

extern "C" void mandelbrot(int n, int limit, int *image) {
    static Buffer<int> out;
    out.room(n * n);
    const dim3 grid(n / 8, n / 16), block(8, 16);
    kernel<<<grid, block>>>(n, limit, out.items);
    out.get(image, n * n);
}
