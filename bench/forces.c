// sizes: 16 6000
// tolerance: 1e-10
/* Lennard-Jones forces within a cut-off in a periodic box, and the potential energy. */
#include "bench.h"

static double nearest_image(double gap, double box) {
    if (gap > 0.5 * box) return gap - box;
    if (gap < -0.5 * box) return gap + box;
    return gap;
}

MEASURED double forces(int n, double box, double cutoff, const double (*position)[3], double (*force)[3]) {
    double energy = 0;
    // [
    #pragma omp parallel for reduction(+ : energy)
    for (int i = 0; i < n; i++) {
        double pull[3] = {0, 0, 0};
        for (int j = 0; j < n; j++) {
            if (j == i) continue;
            double gap[3], squared = 0;
            for (int d = 0; d < 3; d++) {
                gap[d] = nearest_image(position[i][d] - position[j][d], box);
                squared += gap[d] * gap[d];
            }
            if (squared < cutoff * cutoff) {
                const double inverse = 1 / squared, sixth = inverse * inverse * inverse;
                energy += 2 * sixth * (sixth - 1);
                for (int d = 0; d < 3; d++) pull[d] += 48 * inverse * sixth * (sixth - 0.5) * gap[d];
            }
        }
        for (int d = 0; d < 3; d++) force[i][d] = pull[d];
    }
    // ]
    return energy;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double (*position)[3] = (double (*)[3])random_doubles(3 * n), (*force)[3] = zeroed(n, sizeof *force), total = 0;
    for (int i = 0; i < n; i++)
        for (int d = 0, cell = i; d < 3; d++, cell /= 19) position[i][d] = 1.1 * (cell % 19) + 0.1 * position[i][d];
    TIME(argument(argc, argv, 2), total = forces(n, 20.9, 2.5, position, force));
    for (int i = 0; i < n; i++) total += force[i][i % 3] * force[i][i % 3];
    printf("%.17g\n", total);
}
