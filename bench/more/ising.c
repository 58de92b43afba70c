// sizes: 8 640
/* Metropolis sweeps of a periodic Ising magnet, one colour of the checkerboard at a time. The side is even. */
#include <math.h>
#include <stdint.h>

#include "bench.h"

static float uniform(uint32_t *state) {
    *state = *state * 1664525u + 1013904223u;
    return (*state >> 8) / 16777216.0f;
}

MEASURED void metropolis(int n, int sweeps, const float *acceptance, signed char *spin, uint32_t *generator) {
    // [
    for (int sweep = 0; sweep < sweeps; sweep++) {
        for (int colour = 0; colour < 2; colour++) {
            #pragma omp parallel for
            for (int i = 0; i < n; i++) {
                int above = (i + n - 1) % n, below = (i + 1) % n;
                for (int j = (i + colour) % 2; j < n; j += 2) {
                    int around = spin[above * n + j] + spin[below * n + j] + spin[i * n + (j + n - 1) % n] + spin[i * n + (j + 1) % n];
                    int alignment = spin[i * n + j] * around;
                    if (alignment <= 0 || uniform(&generator[i * n + j]) < acceptance[alignment]) spin[i * n + j] = -spin[i * n + j];
                }
            }
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = (argument(argc, argv, 1) + 1) / 2 * 2;
    const double temperature = 2.4;
    signed char *spin = zeroed(n * n, sizeof *spin);
    uint32_t *generator = zeroed(n * n, sizeof *generator);
    float acceptance[5];
    for (int alignment = 0; alignment < 5; alignment++) acceptance[alignment] = exp(-2 * alignment / temperature);
    for (int site = 0; site < n * n; site++) {
        spin[site] = next_random() % 2 ? 1 : -1;
        generator[site] = next_random();
    }
    TIME(argument(argc, argv, 2), metropolis(n, 20, acceptance, spin, generator));
    show(spin, n * n);
}
