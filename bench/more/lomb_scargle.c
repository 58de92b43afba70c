// sizes: 8 9000
// tolerance: 1e-9
/* The Lomb-Scargle periodogram of a variable star's unevenly sampled light curve. */
#include "bench.h"
#include <math.h>

#define OBSERVATIONS 160

typedef struct {
    double day, magnitude;
} Observation;

MEASURED void periodogram(const Observation *curve, int count, double lowest, double spacing, int frequencies, double *power) {
    double mean = 0, variance = 0;
    for (int i = 0; i < count; i++) mean += curve[i].magnitude / count;
    for (int i = 0; i < count; i++) variance += pow(curve[i].magnitude - mean, 2) / (count - 1);
    // [
    #pragma omp parallel for
    for (int f = 0; f < frequencies; f++) {
        const double omega = 2 * M_PI * (lowest + f * spacing);
        double sum_sine = 0, sum_cosine = 0;
        for (int i = 0; i < count; i++) {
            sum_sine += sin(2 * omega * curve[i].day);
            sum_cosine += cos(2 * omega * curve[i].day);
        }
        const double lag = atan2(sum_sine, sum_cosine) / (2 * omega);
        double in_phase = 0, quadrature = 0, cosine_norm = 0, sine_norm = 0;
        for (int i = 0; i < count; i++) {
            const double phase = omega * (curve[i].day - lag), residual = curve[i].magnitude - mean;
            const double c = cos(phase), s = sin(phase);
            in_phase += residual * c;
            quadrature += residual * s;
            cosine_norm += c * c;
            sine_norm += s * s;
        }
        power[f] = (in_phase * in_phase / cosine_norm + quadrature * quadrature / sine_norm) / (2 * variance);
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    const double lowest = 0.02, spacing = 4.0 / n, period = 0.5669;
    double *gaps = random_doubles(OBSERVATIONS), *noise = random_doubles(OBSERVATIONS), *power = zeroed(n, sizeof(double));
    Observation *curve = zeroed(OBSERVATIONS, sizeof *curve);
    double day = 0;
    for (int i = 0; i < OBSERVATIONS; i++) {
        day += 5 * gaps[i];
        curve[i] = (Observation){day, 14.2 + 0.4 * sin(2 * M_PI * day / period) + 0.3 * (noise[i] - 0.5)};
    }
    TIME(argument(argc, argv, 2), periodogram(curve, OBSERVATIONS, lowest, spacing, n, power));
    double total = 0, moment = 0, peak = 0;
    for (int f = 0; f < n; f++) {
        total += power[f];
        moment += power[f] * (lowest + f * spacing);
        peak = fmax(peak, power[f]);
    }
    printf("%.12g %.12g %.12g\n", total, moment, peak);
}
