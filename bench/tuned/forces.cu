// counted: 512
#include "cuda.h"

#define TILE 64

/* Positions go through shared memory, word by word. */
static __global__ void kernel(int n, double box, double cutoff, const double *__restrict__ position, double *__restrict__ force,
                              double *energy) {
    __shared__ double tile[TILE * 3];
    const int i = blockIdx.x * TILE + threadIdx.x;
    double own[3], pull[3] = {}, sum = 0;
    for (int d = 0; d < 3; d++) own[d] = position[min(i, n - 1) * 3 + d];
    for (int first = 0; first < n; first += TILE) {
        for (int at = threadIdx.x; at < min(TILE, n - first) * 3; at += TILE) tile[at] = position[first * 3 + at];
        __syncthreads();
        for (int step = 0; step < min(TILE, n - first) && i < n; step++) {
            double gap[3], squared = 0;
            for (int d = 0; d < 3; d++) {
                gap[d] = own[d] - tile[step * 3 + d];
                if (fabs(gap[d]) > 0.5 * box) gap[d] -= copysign(box, gap[d]);
                squared += gap[d] * gap[d];
            }
            if (squared >= cutoff * cutoff || first + step == i) continue;
            const double inverse = 1 / squared, sixth = inverse * inverse * inverse;
            sum += 2 * sixth * (sixth - 1);
            for (int d = 0; d < 3; d++) pull[d] += 48 * inverse * sixth * (sixth - 0.5) * gap[d];
        }
        __syncthreads();
    }
    for (int d = 0; d < 3 && i < n; d++) force[i * 3 + d] = pull[d];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) atomicAdd(energy, sum);
}

extern "C" double forces(int n, double box, double cutoff, const double (*position)[3], double (*force)[3]) {
    static Buffer<double> in, out, total;
    double energy = 0;
    in.put(position, 3 * n), out.room(3 * n), total.put(&energy, 1);
    kernel<<<blocks(n, TILE), TILE>>>(n, box, cutoff, in.items, out.items, total.items);
    out.get(force, 3 * n), total.get(&energy, 1);
    return energy;
}
