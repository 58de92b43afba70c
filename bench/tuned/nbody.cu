// counted: 512
#include "../nbody.h"
#include "cuda.h"

static __global__ void kernel(int n, const float4 *__restrict__ bodies, float *__restrict__ ax, float *__restrict__ ay,
                              float *__restrict__ az) {
    __shared__ float4 tile[64];
    const int i = blockIdx.x * 64 + threadIdx.x;
    const float4 own = bodies[i];
    float sx = 0, sy = 0, sz = 0;
    for (int first = 0; first < n; first += 64) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < 64; j++) {
            const float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            const float squared = dx * dx + dy * dy + dz * dz + SOFTENING;
            const float pull = tile[j].w / (squared * sqrtf(squared));
            sx += pull * dx, sy += pull * dy, sz += pull * dz;
        }
        __syncthreads();
    }
    ax[i] = sx, ay[i] = sy, az[i] = sz;
}

extern "C" void nbody(int n, const Body *bodies, float *ax, float *ay, float *az) {
    static Buffer<float4> all;
    static Buffer<float> xs, ys, zs;
    all.put(bodies, n), xs.room(n), ys.room(n), zs.room(n);
    kernel<<<n / 64, 64>>>(n, all.items, xs.items, ys.items, zs.items);
    xs.get(ax, n), ys.get(ay, n), zs.get(az, n);
}
