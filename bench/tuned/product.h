/* The tiled matrix product of the hand-tuned CUDA programs. Each sum is in the order of its terms. */
#ifndef TUNED_PRODUCT_H
#define TUNED_PRODUCT_H

#include "cuda.h"

/* Where one of a thread's four items lies among those of `threads`, so that each wide load or store is coalesced. */
template <class Item> static __device__ int place(int thread, int threads, int at) {
    const int width = 16 / sizeof(Item);
    return (at / width * threads + thread) * width + at % width;
}

template <class Item> static __device__ Four<Item> fetched(const Item *row, int thread, int threads) {
    Four<Item> items;
    for (int at = 0; at < 4; at += 16 / sizeof(Item)) *(int4 *)&items.at[at] = *(const int4 *)&row[place<Item>(thread, threads, at)];
    return items;
}

template <class Item> static __device__ void store(Item *row, int thread, Four<Item> items) {
    for (int at = 0; at < 4; at += 16 / sizeof(Item)) *(int4 *)&row[place<Item>(thread, 16, at)] = *(const int4 *)&items.at[at];
}

/* A block of 16 by 16 threads has 64 by 64 results, and each thread adds to its 4 by 4 `sums`. The next tiles are
 * fetched while these are used. With `by_rows`, b has a row for each column of the result. */
template <bool by_rows, class Item>
static __device__ void add_products(int n, const Item *__restrict__ a, const Item *__restrict__ b, Four<Item> sums[4]) {
    __shared__ Four<Item> left[16][17], right[16][17];
    const int x = threadIdx.x, y = threadIdx.y, line = y * 4 + x / 4;
    const auto fetch_b = [&](int first) {
        return by_rows ? fetched(b + (blockIdx.x * 64 + line) * n + first, x % 4, 4) : fetched(b + (first + y) * n + blockIdx.x * 64, x, 16);
    };
    a += (blockIdx.y * 64 + line) * n;
    Four<Item> of_a = fetched(a, x % 4, 4), of_b = fetch_b(0);
    for (int next = 16; next <= n; next += 16) {
        for (int at = 0; at < 4; at++) left[place<Item>(x % 4, 4, at)][y].at[x / 4] = of_a.at[at];
        for (int at = 0; at < 4 && by_rows; at++) right[place<Item>(x % 4, 4, at)][y].at[x / 4] = of_b.at[at];
        if (!by_rows) store(right[y]->at, x, of_b);
        __syncthreads();
        if (next < n) of_a = fetched(a + next, x % 4, 4), of_b = fetch_b(next);
#pragma unroll
        for (int k = 0; k < 16; k++) {
            const Four<Item> column = left[k][y], row = fetched(right[k]->at, x, 16);
#pragma unroll
            for (int at = 0; at < 16; at++) sums[at / 4].at[at % 4] += column.at[at / 4] * row.at[at % 4];
        }
        __syncthreads();
    }
}

template <class Item> static __device__ void store_results(Item *c, int n, const Four<Item> sums[4]) {
    for (int row = 0; row < 4; row++) store(c + (blockIdx.y * 64 + threadIdx.y * 4 + row) * n + blockIdx.x * 64, threadIdx.x, sums[row]);
}

template <class Item>
static __global__ void product_kernel(int n, const Item *__restrict__ a, const Item *__restrict__ b, Item *__restrict__ c) {
    Four<Item> sums[4] = {};
    add_products<false>(n, a, b, sums);
    store_results(c, n, sums);
}

template <class Item> static void product(int n, const Item *a, const Item *b, Item *c) {
    static Buffer<Item> as, bs, cs;
    as.put(a, n * n), bs.put(b, n * n), cs.room(n * n);
    const dim3 grid(n / 64, n / 64), block(16, 16);
    product_kernel<<<grid, block>>>(n, as.items, bs.items, cs.items);
    cs.get(c, n * n);
}

#endif
