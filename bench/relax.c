// sizes: 32 1024
/* Jacobi's relaxation on a grid whose rows are allocated one by one. */
#include "bench.h"

MEASURED void relax(int n, int steps, double **grid, double **next) {
    // [
    for (int step = 0; step < steps; step++) {
        #pragma omp parallel for
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                next[i][j] = 0.25 * (grid[i - 1][j] + grid[i + 1][j] + grid[i][j - 1] + grid[i][j + 1]);
        #pragma omp parallel for
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                grid[i][j] = next[i][j];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double **grid = zeroed(n, sizeof *grid), **next = zeroed(n, sizeof *next);
    for (int i = 0; i < n; i++) {
        grid[i] = random_doubles(n);
        next[i] = zeroed(n, sizeof **next);
    }
    TIME(argument(argc, argv, 2), relax(n, 100, grid, next));
    show(grid[n / 2], n * sizeof **grid);
}
