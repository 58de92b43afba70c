// sizes: 24 768
/* The matrix product in the order that suits a cache, which compilers vectorise. */
#include "bench.h"

MEASURED void matmul_ikj(int n, const double *a, const double *b, double *c) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++)
            c[i * n + j] = 0;
        for (int k = 0; k < n; k++) {
            const double factor = a[i * n + k];
            for (int j = 0; j < n; j++)
                c[i * n + j] += factor * b[k * n + j];
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *a = random_doubles(n * n), *b = random_doubles(n * n), *c = zeroed(n * n, sizeof *c);
    TIME(argument(argc, argv, 2), matmul_ikj(n, a, b, c));
    show(c, n * n * sizeof *c);
}
