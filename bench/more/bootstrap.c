// sizes: 5 16000
/* The bootstrap distribution of a correlation coefficient; each resample has its own stream of random numbers. */
#include <math.h>
#include <stdint.h>

#include "bench.h"

static uint64_t split_mix(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

MEASURED void bootstrap(int resamples, int n, const double *x, const double *y, uint64_t seed, double *correlation) {
    // [
    #pragma omp parallel for
    for (int resample = 0; resample < resamples; resample++) {
        uint64_t state = seed + resample;
        double sum_x = 0, sum_y = 0, sum_xx = 0, sum_yy = 0, sum_xy = 0;
        for (int draw = 0; draw < n; draw++) {
            int pick = split_mix(&state) % n;
            sum_x += x[pick];
            sum_y += y[pick];
            sum_xx += x[pick] * x[pick];
            sum_yy += y[pick] * y[pick];
            sum_xy += x[pick] * y[pick];
        }
        correlation[resample] = (n * sum_xy - sum_x * sum_y) / sqrt((n * sum_xx - sum_x * sum_x) * (n * sum_yy - sum_y * sum_y));
    }
    // ]
}

int main(int argc, char **argv) {
    const int resamples = argument(argc, argv, 1), n = 1500;
    double *x = random_doubles(n), *y = random_doubles(n), *correlation = zeroed(resamples, sizeof *correlation);
    for (int i = 0; i < n; i++) y[i] += 0.6 * x[i];
    TIME(argument(argc, argv, 2), bootstrap(resamples, n, x, y, 12345, correlation));
    show(correlation, resamples * sizeof *correlation);
}
