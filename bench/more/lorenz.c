// sizes: 20 10000
/* An ensemble of Lorenz systems, integrated by the classical Runge-Kutta method. */
#include "bench.h"

static void slope(const double y[3], double rho, double dy[3]) {
    dy[0] = 10 * (y[1] - y[0]);
    dy[1] = y[0] * (rho - y[2]) - y[1];
    dy[2] = y[0] * y[1] - 8.0 / 3 * y[2];
}

MEASURED void lorenz(int n, int steps, double h, const double *rho, double *state) {
    // [
    #pragma omp parallel for
    for (int m = 0; m < n; m++) {
        double y[3], k1[3], k2[3], k3[3], k4[3], trial[3];
        for (int c = 0; c < 3; c++) y[c] = state[3 * m + c];
        for (int s = 0; s < steps; s++) {
            slope(y, rho[m], k1);
            for (int c = 0; c < 3; c++) trial[c] = y[c] + 0.5 * h * k1[c];
            slope(trial, rho[m], k2);
            for (int c = 0; c < 3; c++) trial[c] = y[c] + 0.5 * h * k2[c];
            slope(trial, rho[m], k3);
            for (int c = 0; c < 3; c++) trial[c] = y[c] + h * k3[c];
            slope(trial, rho[m], k4);
            for (int c = 0; c < 3; c++) y[c] += h / 6 * (k1[c] + 2 * k2[c] + 2 * k3[c] + k4[c]);
        }
        for (int c = 0; c < 3; c++) state[3 * m + c] = y[c];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *rho = random_doubles(n), *state = random_doubles(3 * n);
    for (int m = 0; m < n; m++) rho[m] = 20 + 10 * rho[m];
    TIME(argument(argc, argv, 2), lorenz(n, 300, 0.005, rho, state));
    show(state, 3 * n * sizeof *state);
}
