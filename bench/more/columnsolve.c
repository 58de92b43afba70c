// sizes: 20 100000
/* Implicit vertical mixing in an ocean model: one tridiagonal system for each water column, by Thomas's algorithm. */
#include "bench.h"

#define LEVELS 60

MEASURED void columnsolve(int n, double dt, const int *depth, double (*mixing)[LEVELS], double (*salt)[LEVELS]) {
    // [
    #pragma omp parallel for
    for (int c = 0; c < n; c++) {
        double upper[LEVELS];
        const int levels = depth[c];
        if (levels < 2) continue;
        double pivot = 1 + dt * mixing[c][0];
        upper[0] = -dt * mixing[c][0] / pivot;
        salt[c][0] /= pivot;
        for (int k = 1; k < levels; k++) {
            double above = -dt * mixing[c][k - 1], below = k < levels - 1 ? -dt * mixing[c][k] : 0;
            pivot = 1 - above - below - above * upper[k - 1];
            upper[k] = below / pivot;
            salt[c][k] = (salt[c][k] - above * salt[c][k - 1]) / pivot;
        }
        for (int k = levels - 2; k >= 0; k--) salt[c][k] -= upper[k] * salt[c][k + 1];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double (*mixing)[LEVELS] = (void *)random_doubles(n * LEVELS), (*salt)[LEVELS] = (void *)random_doubles(n * LEVELS);
    int *depth = zeroed(n, sizeof *depth);
    for (int c = 0; c < n; c++) depth[c] = c % 500 < 100 ? 0 : 40 + next_random() % 21;
    TIME(argument(argc, argv, 2), columnsolve(n, 0.5, depth, mixing, salt));
    show(salt, n * sizeof *salt);
}
