// counted: 128
#include "cuda.h"

#define ROWS 4

/* A thread walks down a few rows of four columns. What lies above stays in registers, and what lies beside comes from
 * its neighbours in the warp. The width is a multiple of 128. */
static __global__ void kernel(int n, const float *__restrict__ now, float *__restrict__ next) {
    const int lane = threadIdx.x, j = blockIdx.x * 128 + lane * 4, first = 1 + (blockIdx.y * 4 + threadIdx.y) * ROWS;
    if (first >= n - 1) return;
    Four<float> above = four(now + (first - 1) * n + j), own = four(now + first * n + j), made;
#pragma unroll
    for (int row = 0; row < ROWS && first + row < n - 1; row++) {
        const int at = (first + row) * n + j;
        const Four<float> below = four(now + at + n);
        float line[6] = {__shfl_sync(~0u, own.at[3], (lane + 31) % 32), own.at[0], own.at[1], own.at[2], own.at[3],
                         __shfl_down_sync(~0u, own.at[0], 1)};
        if (lane == 0) line[0] = now[at - 1];
        if (lane == 31) line[5] = now[at + 4];
        for (int k = 0; k < 4; k++) made.at[k] = 0.2f * (line[k + 1] + line[k] + line[k + 2] + above.at[k] + below.at[k]);
        if (j == 0) made.at[0] = next[at];
        if (j == n - 4) made.at[3] = next[at + 3];
        four(next + at) = made;
        above = own, own = below;
    }
}

extern "C" void heat(int n, int steps, float *now, float *next) {
    static Buffer<float> plates[2];
    plates[0].put(now, n * n), plates[1].put(next, n * n);
    const dim3 grid(n / 128, blocks(n - 2, 4 * ROWS)), block(32, 4);
    for (int step = 0; step < steps; step++) kernel<<<grid, block>>>(n, plates[step % 2].items, plates[1 - step % 2].items);
    plates[0].get(now, n * n), plates[1].get(next, n * n);
}
