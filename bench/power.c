// sizes: 16 1200
// tolerance: 1e-12
/* The largest eigenvalue of a dense matrix, by power iteration. */
#include <math.h>

#include "bench.h"

MEASURED double power(int n, int steps, const double *a, double *x, double *y) {
    double norm = 0;
    // [
    for (int step = 0; step < steps; step++) {
        #pragma omp parallel for
        for (int i = 0; i < n; i++) {
            double sum = 0;
            for (int j = 0; j < n; j++)
                sum += a[i * n + j] * x[j];
            y[i] = sum;
        }
        norm = 0;
        #pragma omp parallel for reduction(+ : norm)
        for (int i = 0; i < n; i++)
            norm += y[i] * y[i];
        norm = sqrt(norm);
        #pragma omp parallel for
        for (int i = 0; i < n; i++)
            x[i] = y[i] / norm;
    }
    // ]
    return norm;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *a = random_doubles(n * n), *x = random_doubles(n), *y = zeroed(n, sizeof *y), largest = 0;
    TIME(argument(argc, argv, 2), largest = power(n, 100, a, x, y));
    printf("%.17g\n", largest);
}
