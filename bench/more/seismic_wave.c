// sizes: 6 92
/* Acoustic waves from a point source in layered rock, fourth order in space, with damped edges and a line of geophones. */
#include "bench.h"

#define HALO 2
#define STEPS 24
#define AT(z, y, x) (((size_t)(z) * n + (y)) * n + (x))

static const float weight[HALO + 1] = {-5.0f / 2, 4.0f / 3, -1.0f / 12};

MEASURED void propagate(int n, int steps, float *current, float *previous, const float *courant_squared, const float *taper,
                        const float *wavelet, float *traces) {
    const size_t source = AT(n / 2, n / 2, n / 2);
    const int geophone_depth = n / 2 - 1;
    // [
    for (int step = 0; step < steps; step++) {
        #pragma omp parallel for collapse(2)
        for (int z = HALO; z < n - HALO; z++) {
            for (int y = HALO; y < n - HALO; y++) {
                for (int x = HALO; x < n - HALO; x++) {
                    const size_t here = AT(z, y, x);
                    float laplacian = 3 * weight[0] * current[here];
                    for (int r = 1; r <= HALO; r++) {
                        laplacian += weight[r] * (current[AT(z, y, x - r)] + current[AT(z, y, x + r)] +
                                                  current[AT(z, y - r, x)] + current[AT(z, y + r, x)] +
                                                  current[AT(z - r, y, x)] + current[AT(z + r, y, x)]);
                    }
                    const float damping = taper[z] * taper[y] * taper[x];
                    previous[here] = damping * (2 * current[here] - damping * previous[here] + courant_squared[here] * laplacian);
                }
            }
        }
        float *newest = previous;
        previous = current;
        current = newest;
        current[source] += wavelet[step];
        for (int x = 0; x < n; x++) traces[step * n + x] = current[AT(geophone_depth, n / 2, x)];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1) + 2 * HALO;
    const size_t cells = (size_t)n * n * n;
    float *current = zeroed(cells, sizeof(float)), *previous = zeroed(cells, sizeof(float));
    float *courant_squared = random_floats(cells), *taper = zeroed(n, sizeof(float));
    float *traces = zeroed((size_t)STEPS * n, sizeof(float)), wavelet[STEPS];
    for (int z = HALO; z < n - HALO; z++) {
        for (int y = HALO; y < n - HALO; y++) {
            for (int x = HALO; x < n - HALO; x++) {
                const size_t here = AT(z, y, x);
                const float noise = courant_squared[here] - 0.5f, courant = 0.2f + 0.05f * (5 * z / n) + 0.02f * noise;
                courant_squared[here] = courant * courant;
                current[here] = previous[here] = 1e-4f * noise; /* ambient tremor */
            }
        }
    }
    for (int i = 0; i < n; i++) {
        const int from_edge = i < n - 1 - i ? i : n - 1 - i, into_sponge = from_edge < n / 6 ? n / 6 - from_edge : 0;
        taper[i] = 1 - 2.0f * into_sponge * into_sponge / (n * n);
    }
    for (int step = 0; step < STEPS; step++) {
        const float phase = 2.0f * step / (STEPS - 1) - 1;
        wavelet[step] = phase * (1 - phase * phase) * (1 - phase * phase);
    }
    TIME(argument(argc, argv, 2), propagate(n, STEPS, current, previous, courant_squared, taper, wavelet, traces));
    show(current, cells * sizeof(float));
    show(traces, (size_t)STEPS * n * sizeof(float));
}
