/* The tiled matrix product of the hand-tuned CUDA programs. Each sum is in the order of its terms. */
#ifndef TUNED_PRODUCT_H
#define TUNED_PRODUCT_H

#include "cuda.h"

/* A block of 16 by 16 threads has 64 by 64 results, and each thread adds to its 4 by 4 `sums`. The next tiles are
 * fetched while these are used. With `by_rows`, b has a row for each column of the result. */
template <bool by_rows, class Item>
static __device__ void add_products(int n, const Item *__restrict__ a, const Item *__restrict__ b, Four<Item> sums[4]) {
    __shared__ Four<Item> left[16][17], right[16][17];
    const int x = threadIdx.x, y = threadIdx.y, line = y * 4 + x / 4, step = x % 4 * 4;
    a += (blockIdx.y * 64 + line) * n + step;
    b += by_rows ? (blockIdx.x * 64 + line) * n + step : y * n + blockIdx.x * 64 + x * 4;
    Four<Item> of_a = four(a), of_b = four(b);
    for (int next = 16; next <= n; next += 16) {
        for (int at = 0; at < 4; at++) left[step + at][y].at[x / 4] = of_a.at[at];
        for (int at = 0; at < 4 && by_rows; at++) right[step + at][y].at[x / 4] = of_b.at[at];
        if (!by_rows) right[y][x] = of_b;
        __syncthreads();
        if (next < n) of_a = four(a + next), of_b = four(b + (by_rows ? next : next * n));
#pragma unroll
        for (int k = 0; k < 16; k++) {
            const Four<Item> column = left[k][y], row = right[k][x];
#pragma unroll
            for (int at = 0; at < 16; at++) sums[at / 4].at[at % 4] += column.at[at / 4] * row.at[at % 4];
        }
        __syncthreads();
    }
}

/* Where a row of this thread's results belongs. */
template <class Item> static __device__ Four<Item> &results_in(Item *c, int n, int row) {
    return four(c + (blockIdx.y * 64 + threadIdx.y * 4 + row) * n + blockIdx.x * 64 + threadIdx.x * 4);
}

template <class Item>
static __global__ void product_kernel(int n, const Item *__restrict__ a, const Item *__restrict__ b, Item *__restrict__ c) {
    Four<Item> sums[4] = {};
    add_products<false>(n, a, b, sums);
    for (int row = 0; row < 4; row++) results_in(c, n, row) = sums[row];
}

template <class Item> static void product(int n, const Item *a, const Item *b, Item *c) {
    static Buffer<Item> as, bs, cs;
    as.put(a, n * n), bs.put(b, n * n), cs.room(n * n);
    const dim3 grid(n / 64, n / 64), block(16, 16);
    product_kernel<<<grid, block>>>(n, as.items, bs.items, cs.items);
    cs.get(c, n * n);
}

#endif
