// counted: 256
#include "cuda.h"

static __global__ void kernel(int n, const float *__restrict__ in, float *__restrict__ out) {
    __shared__ float tile[32][33];
    const int top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x;
#pragma unroll
    for (int part = 0, y = threadIdx.y; part < 4; part++, y += 8)
        if (top + y < n && left + x < n) tile[y][x] = in[(top + y) * n + left + x];
    __syncthreads();
#pragma unroll
    for (int part = 0, y = threadIdx.y; part < 4; part++, y += 8)
        if (left + y < n && top + x < n) out[(left + y) * n + top + x] = tile[x][y];
}

extern "C" void transpose(int n, const float *in, float *out) {
    static Buffer<float> from, to;
    from.put(in, n * n), to.room(n * n);
    const dim3 grid(blocks(n, 32), blocks(n, 32)), block(32, 8);
    kernel<<<grid, block>>>(n, from.items, to.items);
    to.get(out, n * n);
}
