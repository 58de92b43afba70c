// counted: 128
#include "cuda.h"

#define ROWS 4

/* Each of four cells in a word, with those to its left and right. */
static __device__ unsigned across(const unsigned *__restrict__ row, int x, int words) {
    return row[x] + (row[x] << 8 | row[(x ? x : words) - 1] >> 24) + (row[x] >> 8 | row[x + 1 < words ? x + 1 : 0] << 24);
}

/* A thread walks down a few rows with four cells in a word. */
static __global__ void kernel(int n, const unsigned *__restrict__ board, unsigned *__restrict__ next) {
    const int words = n / 4, x = blockIdx.x * 32 + threadIdx.x, first = (blockIdx.y * 4 + threadIdx.y) * ROWS;
    unsigned above = across(board + ((first ? first : n) - 1) * words, x, words), level = across(board + first * words, x, words);
#pragma unroll
    for (int y = first, row = 0; row < ROWS; row++, y++) {
        const unsigned own = board[y * words + x], below = across(board + (y + 1 < n ? y + 1 : 0) * words, x, words);
        const unsigned differs = ((above + level + below - own) | own) ^ 0x03030303;
        next[y * words + x] = ~(differs + 0x0f0f0f0f) >> 4 & 0x01010101;
        above = level, level = below;
    }
}

/* The width is a multiple of 128. */
extern "C" void life(int n, int generations, unsigned char *board, unsigned char *next) {
    static Buffer<unsigned> boards[2];
    boards[0].put(board, n * n / 4), boards[1].room(n * n / 4);
    const dim3 grid(n / 128, n / 4 / ROWS), block(32, 4);
    for (int step = 0; step < generations; step++) kernel<<<grid, block>>>(n, boards[step % 2].items, boards[1 - step % 2].items);
    boards[0].get(board, n * n / 4), boards[1].get(next, n * n / 4);
}
