// counted: 192
#include "product.h"

static __global__ void kernel(int n, const float *__restrict__ weights, const float *__restrict__ bias,
                              const float *__restrict__ in, float *__restrict__ out) {
    const Four<float> start = four(bias + blockIdx.x * 64 + threadIdx.x * 4);
    Four<float> sums[4] = {start, start, start, start};
    add_products<true>(n, in, weights, sums);
    for (int row = 0; row < 4; row++)
        for (float &sum : sums[row].at) sum = sum > 0 ? sum : 0;
    store_results(out, n, sums);
}

/* All three sizes are the same. */
extern "C" void layer(int n, int, int, const float *weights, const float *bias, const float *in, float *out) {
    static Buffer<float> all, biases, ins, outs;
    all.put(weights, n * n), biases.put(bias, n), ins.put(in, n * n), outs.room(n * n);
    const dim3 grid(n / 64, n / 64), block(16, 16);
    kernel<<<grid, block>>>(n, all.items, biases.items, ins.items, outs.items);
    outs.get(out, n * n);
}
