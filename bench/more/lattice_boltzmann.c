// sizes: 12 384
/* Lattice Boltzmann flow past obstacles in a periodic square, with nine velocities a cell. The number of steps is even. */
#include "bench.h"

static const int along_x[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const int along_y[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
static const double weight[9] = {4.0 / 9, 1.0 / 9, 1.0 / 9, 1.0 / 9, 1.0 / 9, 1.0 / 36, 1.0 / 36, 1.0 / 36, 1.0 / 36};

MEASURED void flow(int n, int steps, double relaxation, const unsigned char *solid, double *now, double *next) {
    // [
    for (int step = 0; step < steps; step++) {
        #pragma omp parallel for
        for (int y = 0; y < n; y++) {
            for (int x = 0; x < n; x++) {
                double arriving[9], density = 0, u = 0, v = 0;
                for (int k = 0; k < 9; k++) {
                    int from_x = (x - along_x[k] + n) % n, from_y = (y - along_y[k] + n) % n;
                    arriving[k] = now[(k * n + from_y) * n + from_x];
                    density += arriving[k];
                    u += along_x[k] * arriving[k];
                    v += along_y[k] * arriving[k];
                }
                if (solid[y * n + x]) {
                    for (int k = 0; k < 9; k++) next[(k * n + y) * n + x] = arriving[opposite[k]];
                    continue;
                }
                u /= density;
                v /= density;
                for (int k = 0; k < 9; k++) {
                    double speed = along_x[k] * u + along_y[k] * v;
                    double equilibrium = weight[k] * density * (1 + 3 * speed + 4.5 * speed * speed - 1.5 * (u * u + v * v));
                    next[(k * n + y) * n + x] = arriving[k] + relaxation * (equilibrium - arriving[k]);
                }
            }
        }
        double *old = now;
        now = next;
        next = old;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), cells = n * n;
    unsigned char *solid = zeroed(cells, sizeof *solid);
    double *fluid = zeroed(9 * cells, sizeof *fluid), *spare = zeroed(9 * cells, sizeof *spare);
    for (int cell = 0; cell < cells; cell++) {
        solid[cell] = next_random() % 50 == 0;
        for (int k = 0; k < 9; k++) fluid[k * cells + cell] = weight[k] * (1 + 0.15 * along_x[k]);
    }
    TIME(argument(argc, argv, 2), flow(n, 20, 1.2, solid, fluid, spare));
    show(fluid, 9 * cells * sizeof *fluid);
}
