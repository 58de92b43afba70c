// counted: 2097152
#include "cuda.h"

#define BLOCKS 1024

/* Each block counts in shared memory, and reads four pixels at a time. */
static __global__ void kernel(int count, const unsigned *__restrict__ words, int *bins) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (int at = blockIdx.x * 256 + threadIdx.x; at < count; at += BLOCKS * 256) {
        const unsigned word = words[at];
        for (int shift = 0; shift < 32; shift += 8) atomicAdd(&own[word >> shift & 255], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

extern "C" void histogram(int n, const unsigned char *pixels, int *bins) {
    static Buffer<unsigned> words;
    static Buffer<int> counts;
    words.put(pixels, n / 4), counts.put(bins, 256);
    kernel<<<BLOCKS, 256>>>(n / 4, words.items, counts.items);
    counts.get(bins, 256);
}
