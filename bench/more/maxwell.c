// sizes: 6 96
/* Electromagnetic fields in a metal cavity filled with a varying dielectric, stepped on Yee's staggered grid. */
#include "bench.h"

#define AT(i, j, k) (((i) * n + (j)) * n + (k))

typedef struct {
    float *x, *y, *z;
} Field;

MEASURED void propagate(int n, int steps, float courant, const float *permittivity, Field electric, Field magnetic) {
    // [
    for (int step = 0; step < steps; step++) {
        #pragma omp parallel for
        for (int i = 0; i < n - 1; i++)
            for (int j = 0; j < n - 1; j++)
                for (int k = 0; k < n - 1; k++) {
                    int here = AT(i, j, k), next_x = AT(i + 1, j, k), next_y = AT(i, j + 1, k), next_z = AT(i, j, k + 1);
                    magnetic.x[here] -= courant * (electric.z[next_y] - electric.z[here] - electric.y[next_z] + electric.y[here]);
                    magnetic.y[here] -= courant * (electric.x[next_z] - electric.x[here] - electric.z[next_x] + electric.z[here]);
                    magnetic.z[here] -= courant * (electric.y[next_x] - electric.y[here] - electric.x[next_y] + electric.x[here]);
                }
        #pragma omp parallel for
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                for (int k = 1; k < n - 1; k++) {
                    int here = AT(i, j, k), back_x = AT(i - 1, j, k), back_y = AT(i, j - 1, k), back_z = AT(i, j, k - 1);
                    float gain = courant / permittivity[here];
                    electric.x[here] += gain * (magnetic.z[here] - magnetic.z[back_y] - magnetic.y[here] + magnetic.y[back_z]);
                    electric.y[here] += gain * (magnetic.x[here] - magnetic.x[back_z] - magnetic.z[here] + magnetic.z[back_x]);
                    electric.z[here] += gain * (magnetic.y[here] - magnetic.y[back_x] - magnetic.x[here] + magnetic.x[back_y]);
                }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), cells = n * n * n;
    Field electric = {zeroed(cells, sizeof(float)), zeroed(cells, sizeof(float)), zeroed(cells, sizeof(float))};
    Field magnetic = {random_floats(cells), random_floats(cells), random_floats(cells)};
    float *permittivity = random_floats(cells);
    for (int cell = 0; cell < cells; cell++) permittivity[cell] = 1 + 3 * permittivity[cell];
    TIME(argument(argc, argv, 2), propagate(n, 10, 0.5f, permittivity, electric, magnetic));
    show(electric.x, cells * sizeof(float));
    show(electric.y, cells * sizeof(float));
    show(electric.z, cells * sizeof(float));
}
