// sizes: 30 45000
/* Density and pressure of water in smoothed-particle hydrodynamics, with neighbours found through linked cell lists. */
#include "bench.h"
#include <math.h>

#define REST_DENSITY 1000.0
#define SOUND_SPEED 30.0

typedef struct {
    double position[3], mass, density, pressure;
} Particle;

typedef struct {
    int side;
    double width;
    int *head, *next;
} Cells;

static int cell_of(const Cells *cells, double coordinate) {
    int cell = (int)(coordinate / cells->width);
    return cell < cells->side ? cell : cells->side - 1;
}

static double cubic_spline(double distance, double smoothing) {
    const double q = distance / smoothing, norm = 1 / (M_PI * smoothing * smoothing * smoothing);
    if (q < 1) return norm * (1 - 1.5 * q * q + 0.75 * q * q * q);
    if (q < 2) return norm * 0.25 * (2 - q) * (2 - q) * (2 - q);
    return 0;
}

MEASURED void find_density(int count, Particle *particles, const Cells *cells, double smoothing) {
    const double stiffness = REST_DENSITY * SOUND_SPEED * SOUND_SPEED / 7;
    // [
    #pragma omp parallel for schedule(dynamic, 256)
    for (int i = 0; i < count; i++) {
        Particle *self = &particles[i];
        int home[3];
        for (int axis = 0; axis < 3; axis++) home[axis] = cell_of(cells, self->position[axis]);
        double density = 0;
        for (int z = home[2] - 1; z <= home[2] + 1; z++) {
            for (int y = home[1] - 1; y <= home[1] + 1; y++) {
                for (int x = home[0] - 1; x <= home[0] + 1; x++) {
                    if (x < 0 || y < 0 || z < 0 || x >= cells->side || y >= cells->side || z >= cells->side) continue;
                    for (int j = cells->head[(z * cells->side + y) * cells->side + x]; j != -1; j = cells->next[j]) {
                        double squared = 0;
                        for (int axis = 0; axis < 3; axis++) {
                            const double apart = self->position[axis] - particles[j].position[axis];
                            squared += apart * apart;
                        }
                        if (squared >= 4 * smoothing * smoothing) continue;
                        density += particles[j].mass * cubic_spline(sqrt(squared), smoothing);
                    }
                }
            }
        }
        const double ratio = density / REST_DENSITY, cubed = ratio * ratio * ratio;
        self->density = density;
        self->pressure = stiffness * (cubed * cubed * ratio - 1);
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    int per_edge = 1;
    while (per_edge * per_edge * per_edge < n) per_edge++;
    const double spacing = 0.01, smoothing = 1.2 * spacing;
    Cells cells = {.side = (int)(per_edge * spacing / (2 * smoothing)) + 1, .width = 2 * smoothing};
    const int cell_count = cells.side * cells.side * cells.side;
    cells.head = zeroed(cell_count, sizeof(int));
    cells.next = zeroed(n, sizeof(int));
    for (int cell = 0; cell < cell_count; cell++) cells.head[cell] = -1;
    Particle *particles = zeroed(n, sizeof *particles);
    double *jitter = random_doubles(3 * (size_t)n);
    for (int i = 0; i < n; i++) {
        int cell = 0, site[3] = {i % per_edge, i / per_edge % per_edge, i / per_edge / per_edge};
        for (int axis = 2; axis >= 0; axis--) {
            particles[i].position[axis] = spacing * (site[axis] + 0.3 + 0.4 * jitter[3 * i + axis]);
            cell = cell * cells.side + cell_of(&cells, particles[i].position[axis]);
        }
        particles[i].mass = REST_DENSITY * spacing * spacing * spacing;
        cells.next[i] = cells.head[cell];
        cells.head[cell] = i;
    }
    TIME(argument(argc, argv, 2), find_density(n, particles, &cells, smoothing));
    show(particles, n * sizeof *particles);
}
