// counted: 2048
#include <float.h>

#include "cuda.h"

/* For up to 64 centres of 16 dimensions, which lie in shared memory. A thread has its point in registers. */
static __global__ void kernel(int n, int count, const float *__restrict__ points, const float *__restrict__ middles,
                              int *__restrict__ nearest) {
    __shared__ Four<float> all[64 * 4];
    const int i = blockIdx.x * 256 + threadIdx.x;
    if (threadIdx.x < count * 4) all[threadIdx.x] = four(middles + threadIdx.x * 4);
    __syncthreads();
    if (i >= n) return;
    Four<float> own[4];
    for (int part = 0; part < 4; part++) own[part] = four(points + i * 16 + part * 4);
    float least = FLT_MAX;
    int best = 0;
    for (int c = 0; c < count; c++) {
        float sum = 0;
#pragma unroll
        for (int d = 0; d < 16; d++) {
            const float gap = own[d / 4].at[d % 4] - all[c * 4 + d / 4].at[d % 4];
            sum += gap * gap;
        }
        if (sum < least) least = sum, best = c;
    }
    nearest[i] = best;
}

extern "C" void centres(int n, int count, int dimensions, const float *points, const float *middles, int *nearest) {
    static Buffer<float> in, known;
    static Buffer<int> out;
    in.put(points, n * dimensions), known.put(middles, count * dimensions), out.room(n);
    kernel<<<blocks(n, 256), 256>>>(n, count, in.items, known.items, out.items);
    out.get(nearest, n);
}
