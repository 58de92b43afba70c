// sizes: 100 400000
// tolerance: 1e-10
/* Positions of asteroids in their orbital planes, from Kepler's equation by Newton's method. */
#include <math.h>

#include "bench.h"

typedef struct {
    double axis, eccentricity, anomaly;
} Orbit;

MEASURED void kepler(int n, const Orbit *orbits, double *x, double *y) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        const double e = orbits[i].eccentricity, mean = orbits[i].anomaly;
        double E = e < 0.8 ? mean : M_PI;
        for (int tries = 0; tries < 50; tries++) {
            double step = (E - e * sin(E) - mean) / (1 - e * cos(E));
            E -= step;
            if (fabs(step) < 1e-12) break;
        }
        x[i] = orbits[i].axis * (cos(E) - e);
        y[i] = orbits[i].axis * sqrt(1 - e * e) * sin(E);
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Orbit *orbits = zeroed(n, sizeof *orbits);
    double *u = random_doubles(3 * n), *x = zeroed(n, sizeof *x), *y = zeroed(n, sizeof *y), total = 0;
    for (int i = 0; i < n; i++) orbits[i] = (Orbit){2 + u[3 * i], 0.95 * u[3 * i + 1], 2 * M_PI * u[3 * i + 2]};
    TIME(argument(argc, argv, 2), kepler(n, orbits, x, y));
    for (int i = 0; i < n; i++) total += fabs(x[i]) + 2 * fabs(y[i]);
    printf("%.17g\n", total);
}
