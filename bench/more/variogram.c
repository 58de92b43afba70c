// sizes: 50 4000
// tolerance: 1e-9
/* The empirical semivariogram of ore grades: half the mean squared difference of all pairs of samples, binned by distance. */
#include "bench.h"
#include <math.h>

#define LAGS 20

MEASURED void variogram(int count, const double *east, const double *north, const double *grade, double lag_width,
                        double *semivariance) {
    double squares[LAGS] = {0};
    long pairs[LAGS] = {0};
    // [
    #pragma omp parallel for schedule(dynamic, 16) reduction(+ : squares, pairs)
    for (int i = 0; i < count - 1; i++) {
        for (int j = i + 1; j < count; j++) {
            const double dx = east[j] - east[i], dy = north[j] - north[i];
            const int lag = (int)(sqrt(dx * dx + dy * dy) / lag_width);
            if (lag >= LAGS) continue;
            const double difference = grade[j] - grade[i];
            squares[lag] += difference * difference;
            pairs[lag]++;
        }
    }
    // ]
    for (int lag = 0; lag < LAGS; lag++) semivariance[lag] = pairs[lag] ? squares[lag] / (2 * pairs[lag]) : 0;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *east = random_doubles(n), *north = random_doubles(n), *grade = random_doubles(n), semivariance[LAGS];
    for (int i = 0; i < n; i++) {
        east[i] *= 2000;
        north[i] *= 1500;
        grade[i] = 2 + sin(east[i] / 210) * cos(north[i] / 170) + 0.5 * grade[i];
    }
    TIME(argument(argc, argv, 2), variogram(n, east, north, grade, 50, semivariance));
    double total = 0, moment = 0;
    for (int lag = 0; lag < LAGS; lag++) {
        total += semivariance[lag];
        moment += (lag + 0.5) * semivariance[lag];
    }
    printf("%.12g %.12g %.12g\n", total, moment, semivariance[LAGS / 2]);
}
