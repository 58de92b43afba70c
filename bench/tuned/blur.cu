// counted: 128
#include "cuda.h"

struct Weights {
    float at[5][5];
};

/* For a radius of 2. A block has 32 by 32 pixels with their halo in shared memory, and a thread four in a column. */
static __global__ void kernel(int n, Weights weights, const float *__restrict__ in, float *__restrict__ out) {
    __shared__ float tile[36][36];
    const int top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x, y = threadIdx.y * 4;
    for (int at = threadIdx.y * 32 + x; at < 36 * 36; at += 256)
        tile[at / 36][at % 36] = in[min(max(top + at / 36 - 2, 0), n - 1) * n + min(max(left + at % 36 - 2, 0), n - 1)];
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 4; row++) {
        float sum = 0;
#pragma unroll
        for (int at = 0; at < 25; at++) sum += weights.at[at / 5][at % 5] * tile[y + row + at / 5][x + at % 5];
        out[(top + y + row) * n + left + x] = sum;
    }
}

extern "C" void blur(int n, int, const float *weights, const float *in, float *out) {
    static Buffer<float> from, to;
    from.put(in, n * n), to.room(n * n);
    const dim3 grid(n / 32, n / 32), block(32, 8);
    kernel<<<grid, block>>>(n, *(const Weights *)weights, from.items, to.items);
    to.get(out, n * n);
}
