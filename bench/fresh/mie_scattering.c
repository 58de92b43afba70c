// sizes: 8 30000
// tolerance: 1e-8
/* Mie's series for the extinction, scattering and asymmetry of light on absorbing aerosol droplets of many sizes. */
#include <complex.h>
#include <math.h>
#include "bench.h"

#define MAX_TERMS 128 /* enough for size parameters up to 60 and indices up to 1.6 */

typedef struct {
    double extinction, scattering, asymmetry;
} Efficiency;

static inline double squared_modulus(double complex z) {
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

static Efficiency sphere(double size, double complex index) {
    const double complex inner = index * size;
    const int terms = (int)(size + 4 * cbrt(size) + 2);
    const int start = (int)fmax(terms, cabs(inner)) + 15;

    /* The logarithmic derivative is stable downwards only. */
    double complex derivative[MAX_TERMS];
    derivative[start] = 0;
    for (int n = start; n > 1; n--) {
        double complex ratio = n / inner;
        derivative[n - 1] = ratio - 1 / (derivative[n] + ratio);
    }

    double complex xi_before = cos(size) + I * sin(size), xi = sin(size) - I * cos(size);
    double complex a_before = 0, b_before = 0;
    Efficiency sum = {0, 0, 0};
    for (int n = 1; n <= terms; n++) {
        double complex xi_next = (2 * n - 1) / size * xi - xi_before;
        xi_before = xi;
        xi = xi_next;
        double complex electric = derivative[n] / index + n / size, magnetic = derivative[n] * index + n / size;
        double complex a = (electric * creal(xi) - creal(xi_before)) / (electric * xi - xi_before);
        double complex b = (magnetic * creal(xi) - creal(xi_before)) / (magnetic * xi - xi_before);
        sum.extinction += (2 * n + 1) * creal(a + b);
        sum.scattering += (2 * n + 1) * (squared_modulus(a) + squared_modulus(b));
        sum.asymmetry += (2 * n + 1.0) / (n * (n + 1)) * creal(a * conj(b));
        sum.asymmetry += (n * n - 1.0) / n * creal(a_before * conj(a) + b_before * conj(b));
        a_before = a;
        b_before = b;
    }
    sum.asymmetry *= 2 / sum.scattering;
    sum.extinction *= 2 / (size * size);
    sum.scattering *= 2 / (size * size);
    return sum;
}

MEASURED void optical_table(int count, const double *radius, const double complex *index, double wavelength, Efficiency *table) {
    // [
    #pragma omp parallel for schedule(dynamic, 64)
    for (int droplet = 0; droplet < count; droplet++) {
        table[droplet] = sphere(2 * M_PI * radius[droplet] / wavelength, index[droplet]);
    }
    // ]
}

int main(int argc, char **argv) {
    const int count = argument(argc, argv, 1);
    double *radius = random_doubles(count), *dust = random_doubles(count);
    double complex *index = zeroed(count, sizeof *index);
    Efficiency *table = zeroed(count, sizeof *table);
    for (int droplet = 0; droplet < count; droplet++) {
        radius[droplet] = 0.05 + 4.95 * radius[droplet];
        index[droplet] = 1.33 + 0.22 * dust[droplet] + 0.02 * dust[droplet] * I;
    }
    TIME(argument(argc, argv, 2), optical_table(count, radius, index, 0.55, table));
    double extinction = 0, scattering = 0, asymmetry = 0;
    for (int droplet = 0; droplet < count; droplet++) {
        extinction += table[droplet].extinction;
        scattering += table[droplet].scattering;
        asymmetry += table[droplet].asymmetry;
    }
    printf("%.12g %.12g %.12g\n", extinction / count, scattering / count, asymmetry / count);
}
