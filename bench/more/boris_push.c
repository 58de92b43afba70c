// sizes: 50 4500000
/* Boris's push of plasma particles, in an electric field interpolated from a periodic grid and a uniform magnetic field. */
#include "bench.h"

#define GRID 128

typedef struct {
    int count;
    double charge_over_mass;
    double *x, *y, *velocity_x, *velocity_y;
} Species;

static double field_x[GRID][GRID], field_y[GRID][GRID];

static double interpolate(double field[GRID][GRID], double x, double y) {
    int i = (int)x, j = (int)y, next_i = (i + 1) % GRID, next_j = (j + 1) % GRID;
    double s = x - i, t = y - j;
    return (1 - s) * ((1 - t) * field[i][j] + t * field[i][next_j]) + s * ((1 - t) * field[next_i][j] + t * field[next_i][next_j]);
}

static double wrap(double position) {
    if (position < 0) position += GRID;
    if (position >= GRID) position -= GRID;
    return position;
}

MEASURED void push(Species *species, double magnetic, double interval) {
    const double kick = 0.5 * species->charge_over_mass * interval;
    const double tangent = kick * magnetic, sine = 2 * tangent / (1 + tangent * tangent);
    // [
    #pragma omp parallel for
    for (int p = 0; p < species->count; p++) {
        double gain_x = kick * interpolate(field_x, species->x[p], species->y[p]);
        double gain_y = kick * interpolate(field_y, species->x[p], species->y[p]);
        double u = species->velocity_x[p] + gain_x, v = species->velocity_y[p] + gain_y;
        double half_u = u + v * tangent, half_v = v - u * tangent;
        species->velocity_x[p] = u + half_v * sine + gain_x;
        species->velocity_y[p] = v - half_u * sine + gain_y;
        species->x[p] = wrap(species->x[p] + interval * species->velocity_x[p]);
        species->y[p] = wrap(species->y[p] + interval * species->velocity_y[p]);
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Species electrons = {n, -1, random_doubles(n), random_doubles(n), random_doubles(n), random_doubles(n)};
    double *potential = random_doubles(GRID * GRID);
    for (int i = 0; i < GRID; i++) {
        for (int j = 0; j < GRID; j++) {
            field_x[i][j] = 0.05 * (potential[(i + GRID - 1) % GRID * GRID + j] - potential[(i + 1) % GRID * GRID + j]);
            field_y[i][j] = 0.05 * (potential[i * GRID + (j + GRID - 1) % GRID] - potential[i * GRID + (j + 1) % GRID]);
        }
    }
    for (int p = 0; p < n; p++) {
        electrons.x[p] = wrap(GRID * electrons.x[p]);
        electrons.y[p] = wrap(GRID * electrons.y[p]);
        electrons.velocity_x[p] -= 0.5;
        electrons.velocity_y[p] -= 0.5;
    }
    TIME(argument(argc, argv, 2), push(&electrons, 0.8, 0.1));
    show(electrons.x, n * sizeof(double));
    show(electrons.y, n * sizeof(double));
}
