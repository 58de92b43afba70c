// sizes: 40 50000
/* Gas dynamics in a periodic tube by finite volumes with Rusanov's flux; the fastest wave sets the length of each step. */
#include <math.h>

#include "bench.h"

#define HEAT_RATIO 1.4

typedef struct {
    double mass, momentum, energy;
} State;

static double pressure(State gas) {
    return (HEAT_RATIO - 1) * (gas.energy - 0.5 * gas.momentum * gas.momentum / gas.mass);
}

static double wave_speed(State gas) {
    return fabs(gas.momentum / gas.mass) + sqrt(HEAT_RATIO * pressure(gas) / gas.mass);
}

static State physical_flux(State gas) {
    double velocity = gas.momentum / gas.mass, p = pressure(gas);
    return (State){gas.momentum, gas.momentum * velocity + p, (gas.energy + p) * velocity};
}

MEASURED void evolve(int n, int steps, State *cells, State *flux) {
    // [
    for (int step = 0; step < steps; step++) {
        double fastest = 0;
        #pragma omp parallel for reduction(max : fastest)
        for (int i = 0; i < n; i++) {
            State west = cells[i == 0 ? n - 1 : i - 1], east = cells[i];
            State from_west = physical_flux(west), from_east = physical_flux(east);
            double speed = fmax(wave_speed(west), wave_speed(east));
            flux[i].mass = 0.5 * (from_west.mass + from_east.mass - speed * (east.mass - west.mass));
            flux[i].momentum = 0.5 * (from_west.momentum + from_east.momentum - speed * (east.momentum - west.momentum));
            flux[i].energy = 0.5 * (from_west.energy + from_east.energy - speed * (east.energy - west.energy));
            fastest = fmax(fastest, speed);
        }
        flux[n] = flux[0];
        double time_over_width = 0.8 / fastest;
        #pragma omp parallel for
        for (int i = 0; i < n; i++) {
            cells[i].mass -= time_over_width * (flux[i + 1].mass - flux[i].mass);
            cells[i].momentum -= time_over_width * (flux[i + 1].momentum - flux[i].momentum);
            cells[i].energy -= time_over_width * (flux[i + 1].energy - flux[i].energy);
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    State *cells = zeroed(n, sizeof *cells), *flux = zeroed(n + 1, sizeof *flux);
    double *noise = random_doubles(n);
    for (int i = 0; i < n; i++) cells[i] = i < n / 2 ? (State){1 + 0.01 * noise[i], 0.2, 2.5} : (State){0.125, 0.025, 0.25};
    TIME(argument(argc, argv, 2), evolve(n, 80, cells, flux));
    show(cells, n * sizeof *cells);
}
