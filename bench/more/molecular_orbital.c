// sizes: 4 48
// tolerance: 1e-7
/* The amplitude of a molecular orbital on a cubic grid, from its expansion in contracted Gaussian basis functions. */
#include <math.h>

#include "bench.h"

#define ATOMS 10

struct basis_function {
    double centre[3];
    int power[3], primitives;
    double exponent[6], contraction[6];
};

static double evaluate(const struct basis_function *function, const double point[3]) {
    double angular = 1, radial = 0, distance_squared = 0;
    for (int axis = 0; axis < 3; axis++) {
        double offset = point[axis] - function->centre[axis];
        distance_squared += offset * offset;
        for (int k = 0; k < function->power[axis]; k++) angular *= offset;
    }
    for (int p = 0; p < function->primitives; p++) {
        double decay = function->exponent[p] * distance_squared;
        if (decay < 30) radial += function->contraction[p] * exp(-decay);
    }
    return angular * radial;
}

MEASURED void tabulate(int n, double spacing, int functions, const struct basis_function *basis, const double *coefficient,
                       double *amplitude) {
    // [
    #pragma omp parallel for
    for (int index = 0; index < n * n * n; index++) {
        const double point[3] = {spacing * (index / (n * n)), spacing * (index / n % n), spacing * (index % n)};
        amplitude[index] = 0;
        for (int f = 0; f < functions; f++) amplitude[index] += coefficient[f] * evaluate(&basis[f], point);
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), functions = 5 * ATOMS;
    struct basis_function *basis = zeroed(functions, sizeof *basis);
    double *place = random_doubles(3 * ATOMS), *coefficient = random_doubles(functions);
    double *amplitude = zeroed(n * n * n, sizeof *amplitude), total = 0, squares = 0;
    for (int f = 0; f < functions; f++) {
        /* Each atom has a core function, a spherical valence function and one along each axis. */
        int atom = f / 5, kind = f % 5;
        for (int axis = 0; axis < 3; axis++) {
            basis[f].centre[axis] = 3 + 6 * place[3 * atom + axis];
            basis[f].power[axis] = kind == axis + 2;
        }
        basis[f].primitives = kind == 0 ? 6 : 3;
        for (int p = 0; p < basis[f].primitives; p++) {
            basis[f].exponent[p] = (kind == 0 ? 3.0 : 0.22) * pow(3.5, p);
            basis[f].contraction[p] = 0.5 / (p + 1);
        }
        coefficient[f] -= 0.5;
    }
    TIME(argument(argc, argv, 2), tabulate(n, 12.0 / n, functions, basis, coefficient, amplitude));
    for (int index = 0; index < n * n * n; index++) {
        total += fabs(amplitude[index]);
        squares += amplitude[index] * amplitude[index];
    }
    printf("%.9g %.9g\n", total, squares);
}
