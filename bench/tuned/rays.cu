// counted: 64
#include "../rays.h"
#include "cuda.h"

/* A block has a square of pixels, whose rays go much the same way, and up to 64 spheres in shared memory. */
static __global__ void kernel(int n, int count, const Sphere *__restrict__ spheres, float *__restrict__ image) {
    __shared__ float4 scene[64];
    const int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, thread = threadIdx.y * 8 + threadIdx.x;
    if (thread < count) {
        const Sphere own = spheres[thread];
        scene[thread] = float4{own.centre.x, own.centre.y, own.centre.z, own.radius * own.radius};
    }
    __syncthreads();
    float ax = (float)x / n - 0.5f, ay = 0.5f - (float)y / n, length = sqrtf(ax * ax + ay * ay + 1), az = 1 / length;
    float fx = 0, fy = 0, fz = 0, light = 0, weight = 1;
    ax /= length, ay /= length;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        float nearest = FAR;
        int hit = -1;
#pragma unroll 4
        for (int at = 0; at < count; at++) {
            const float tx = scene[at].x - fx, ty = scene[at].y - fy, tz = scene[at].z - fz;
            const float middle = tx * ax + ty * ay + tz * az;
            const float squared = middle * middle - (tx * tx + ty * ty + tz * tz) + scene[at].w;
            if (squared <= 0) continue;
            const float entry = middle - sqrtf(squared);
            if (entry > 1e-3f && entry < nearest) nearest = entry, hit = at;
        }
        if (hit < 0) break;
        fx += nearest * ax, fy += nearest * ay, fz += nearest * az;
        float nx = fx - scene[hit].x, ny = fy - scene[hit].y, nz = fz - scene[hit].z;
        length = sqrtf(nx * nx + ny * ny + nz * nz);
        nx /= length, ny /= length, nz /= length;
        if (ny > 0) light += weight * spheres[hit].shade * ny;
        const float turn = -2 * (ax * nx + ay * ny + az * nz);
        ax += turn * nx, ay += turn * ny, az += turn * nz;
        weight *= 0.5f;
    }
    image[y * n + x] = light + weight * 0.25f * (1 + ay);
}

extern "C" void rays(int n, int count, const Sphere *spheres, float *image) {
    static Buffer<Sphere> scene;
    static Buffer<float> out;
    scene.put(spheres, count), out.room(n * n);
    const dim3 grid(n / 8, n / 8), block(8, 8);
    kernel<<<grid, block>>>(n, count, scene.items, out.items);
    out.get(image, n * n);
}
