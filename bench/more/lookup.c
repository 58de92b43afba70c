// sizes: 100 500000
/* Linear interpolation in a table with uneven abscissae, as for an equation of state. */
#include "bench.h"

static int interval(const double *knots, int count, double x) {
    int low = 0, high = count - 1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (knots[middle] > x) high = middle;
        else low = middle;
    }
    return low;
}

MEASURED void lookup(int n, int count, const double *knots, const double *values, const double *x, double *y) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        int k = interval(knots, count, x[i]);
        double t = (x[i] - knots[k]) / (knots[k + 1] - knots[k]);
        y[i] = (1 - t) * values[k] + t * values[k + 1];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), count = 10000;
    double *knots = random_doubles(count), *values = random_doubles(count), *x = random_doubles(n), *y = zeroed(n, sizeof *y);
    for (int k = 1; k < count; k++) knots[k] += knots[k - 1];
    for (int i = 0; i < n; i++) x[i] *= knots[count - 1];
    TIME(argument(argc, argv, 2), lookup(n, count, knots, values, x, y));
    show(y, n * sizeof *y);
}
