// counted: 8192
#include "cuda.h"

#define ROWS 128
#define STAGED 2048

/* A block reads its rows' entries together. Each thread then adds up one row, in the loop's order. */
static __global__ void kernel(int n, const int *__restrict__ starts, const int *__restrict__ columns,
                              const double *__restrict__ values, const double *__restrict__ x, double *__restrict__ y) {
    __shared__ double products[STAGED];
    const int top = blockIdx.x * ROWS, row = top + (int)threadIdx.x, end = starts[min(top + ROWS, n)];
    const int from = starts[min(row, n)], to = starts[min(row + 1, n)];
    double sum = 0;
    for (int first = starts[top]; first < end; first += STAGED) {
        const int last = min(first + STAGED, end);
        for (int k = first + (int)threadIdx.x; k < last; k += ROWS) products[k - first] = values[k] * x[columns[k]];
        __syncthreads();
        for (int k = max(from, first); k < min(to, last); k++) sum += products[k - first];
        __syncthreads();
    }
    if (row < n) y[row] = sum;
}

extern "C" void sparse(int n, const int *starts, const int *columns, const double *values, const double *x, double *y) {
    static Buffer<int> rows, places;
    static Buffer<double> entries, in, out;
    rows.put(starts, n + 1), places.put(columns, starts[n]), entries.put(values, starts[n]), in.put(x, n), out.room(n);
    kernel<<<blocks(n, ROWS), ROWS>>>(n, rows.items, places.items, entries.items, in.items, out.items);
    out.get(y, n);
}
