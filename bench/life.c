// sizes: 16 1024
/* Conway's game of life on a board whose edges meet. The number of generations is even. */
#include "bench.h"

MEASURED void life(int n, int generations, unsigned char *board, unsigned char *next) {
    // [
    for (int generation = 0; generation < generations; generation++) {
        #pragma omp parallel for
        for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) {
                int alive = 0;
                for (int dy = -1; dy <= 1; dy++)
                    for (int dx = -1; dx <= 1; dx++)
                        if (dx != 0 || dy != 0) alive += board[(y + dy + n) % n * n + (x + dx + n) % n];
                next[y * n + x] = alive == 3 || (alive == 2 && board[y * n + x]);
            }
        unsigned char *old = board;
        board = next;
        next = old;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    unsigned char *board = zeroed(n * n, 1), *spare = zeroed(n * n, 1);
    for (int at = 0; at < n * n; at++) board[at] = next_random() % 3 == 0;
    TIME(argument(argc, argv, 2), life(n, 20, board, spare));
    show(board, n * n);
}
