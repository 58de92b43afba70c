// sizes: 50 1000000
// tolerance: 1e-7
/* Forces and energy of the harmonic bond angles of a polymer chain. */
#include <math.h>

#include "bench.h"

typedef struct {
    int first, middle, last;
    double stiffness, rest;
} Angle;

MEASURED double bend(int count, const Angle *angles, double (*position)[3], double (*force)[3]) {
    double energy = 0;
    // [
    #pragma omp parallel for reduction(+ : energy)
    for (int i = 0; i < count; i++) {
        const Angle *angle = &angles[i];
        double a[3], b[3];
        for (int axis = 0; axis < 3; axis++) {
            a[axis] = position[angle->first][axis] - position[angle->middle][axis];
            b[axis] = position[angle->last][axis] - position[angle->middle][axis];
        }
        double length_a = sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2]);
        double length_b = sqrt(b[0] * b[0] + b[1] * b[1] + b[2] * b[2]);
        double cosine = (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / (length_a * length_b);
        if (cosine > 0.9999) cosine = 0.9999;
        if (cosine < -0.9999) cosine = -0.9999;
        double strain = acos(cosine) - angle->rest;
        double scale = angle->stiffness * strain / sqrt(1 - cosine * cosine);
        energy += 0.5 * angle->stiffness * strain * strain;
        for (int axis = 0; axis < 3; axis++) {
            double on_first = scale * (b[axis] / length_b - cosine * a[axis] / length_a) / length_a;
            double on_last = scale * (a[axis] / length_a - cosine * b[axis] / length_b) / length_b;
            #pragma omp atomic
            force[angle->first][axis] += on_first;
            #pragma omp atomic
            force[angle->last][axis] += on_last;
            #pragma omp atomic
            force[angle->middle][axis] -= on_first + on_last;
        }
    }
    // ]
    return energy;
}

int main(int argc, char **argv) {
    const int count = argument(argc, argv, 1), atoms = count + 2;
    Angle *angles = zeroed(count, sizeof *angles);
    double (*position)[3] = zeroed(atoms, sizeof *position), (*force)[3] = zeroed(atoms, sizeof *force);
    double *noise = random_doubles(3 * atoms), energy = 0, total = 0;
    for (int i = 1; i < atoms; i++)
        for (int axis = 0; axis < 3; axis++) position[i][axis] = position[i - 1][axis] + (axis == i % 3) + noise[3 * i + axis] - 0.5;
    for (int i = 0; i < count; i++) angles[i] = (Angle){i, i + 1, i + 2, 40 + next_random() % 30, i % 4 ? 1.911 : 2.094};
    TIME(argument(argc, argv, 2), energy = bend(count, angles, position, force));
    for (int i = 0; i < atoms; i++) total += fabs(force[i][0]) + 2 * fabs(force[i][1]) + 3 * fabs(force[i][2]);
    printf("%.9g %.9g\n", energy, total);
}
