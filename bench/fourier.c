// sizes: 16 3000
// tolerance: 1e-10
/* The power spectrum of a signal that was sampled at uneven times. */
#include <math.h>

#include "bench.h"

MEASURED void fourier(int n, double spacing, const double *times, const double *signal, double *spectrum) {
    // [
    #pragma omp parallel for
    for (int k = 0; k < n; k++) {
        double real = 0, imaginary = 0;
        for (int at = 0; at < n; at++) {
            const double angle = k * spacing * times[at];
            real += signal[at] * cos(angle);
            imaginary -= signal[at] * sin(angle);
        }
        spectrum[k] = real * real + imaginary * imaginary;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *times = random_doubles(n), *signal = random_doubles(n), *spectrum = zeroed(n, sizeof *spectrum), total = 0;
    for (int at = 0; at < n; at++) times[at] = (at + times[at]) / n;
    TIME(argument(argc, argv, 2), fourier(n, 3.1, times, signal, spectrum));
    for (int k = 0; k < n; k++) total += spectrum[k] * k;
    printf("%.17g\n", total);
}
