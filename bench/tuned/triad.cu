// counted: 262144
#include "cuda.h"

static __global__ void kernel(int count, float scale, const float4 *__restrict__ x, const float4 *__restrict__ y,
                              float4 *__restrict__ out) {
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    const float4 a = x[at], b = y[at];
    out[at] = float4{a.x + scale * b.x, a.y + scale * b.y, a.z + scale * b.z, a.w + scale * b.w};
}

extern "C" void triad(int n, float scale, const float *x, const float *y, float *out) {
    static Buffer<float4> xs, ys, outs;
    xs.put(x, n / 4), ys.put(y, n / 4), outs.room(n / 4);
    kernel<<<blocks(n / 4, 256), 256>>>(n / 4, scale, xs.items, ys.items, outs.items);
    outs.get(out, n / 4);
}
