// counted: 64
#include "cuda.h"

static __device__ float length(float a, float b) { return sqrtf(a * a + b * b); }

static __device__ float to_scene(float x, float y, float z) { return fminf(length(length(x, z - 4) - 1.2f, y + 0.3f) - 0.4f, y + 1); }

/* A warp has 16 by 2 pixels, whose rays end at more nearly the same step than 32 in a row. The width is a multiple of 16. */
static __global__ void kernel(int n, int steps, unsigned char *__restrict__ image) {
    const int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y;
    const float u = (float)x / n - 0.5f, v = 0.2f - (float)y / n, size = sqrtf(u * u + v * v + 1);
    const float dx = u / size, dy = v / size, dz = 1 / size;
    float t = 0, gap = 1, shade = 0.1f;
    for (int step = 0; step < steps && t < 20; step++, t += gap)
        if ((gap = to_scene(dx * t, 0.8f + dy * t, dz * t)) < 1e-3f) break;
    if (gap < 1e-3f) shade = 0.5f + 40 * (to_scene(dx * t, 0.8f + dy * t + 0.01f, dz * t) - gap);
    image[y * n + x] = (unsigned char)(255 * shade);
}

extern "C" void caster(int n, int steps, unsigned char *image) {
    static Buffer<unsigned char> out;
    out.room(n * n);
    const dim3 grid(n / 16, n / 4), block(16, 4);
    kernel<<<grid, block>>>(n, steps, out.items);
    out.get(image, n * n);
}
