// sizes: 10 90000
// tolerance: 1e-8
/* One backward-Euler step of stiff smog chemistry in each cell of an air-quality model, by Newton's method with pivoting. */
#include "bench.h"
#include <math.h>

#define REACTIONS 7
#define MAX_ITERATIONS 25

enum { NO, NO2, O3, OH, HO2, CO, SPECIES, NONE = -1 };

static const struct {
    int first, second;
    double factor, activation;
    int change[SPECIES];
} mechanism[REACTIONS] = {
    {NO2, NONE, 8e-3, 0, {1, -1, 1, 0, 0, 0}},  {O3, NONE, 3e-6, 0, {0, 0, -1, 2, 0, 0}},
    {NO, O3, 7e-2, 1500, {-1, 1, -1, 0, 0, 0}}, {CO, OH, 6e-3, 0, {0, 0, 0, -1, 1, -1}},
    {HO2, NO, 9e-2, -250, {-1, 1, 0, 1, -1, 0}}, {OH, NO2, 0.27, 0, {0, -1, 0, -1, 0, 0}},
    {HO2, O3, 2.5e-4, 490, {0, 0, -1, 1, -1, 0}},
};

/* Gaussian elimination; the solution replaces the right-hand side. */
static void solve(double matrix[SPECIES][SPECIES], double *right) {
    for (int k = 0; k < SPECIES; k++) {
        int pivot = k;
        for (int i = k + 1; i < SPECIES; i++) {
            if (fabs(matrix[i][k]) > fabs(matrix[pivot][k])) pivot = i;
        }
        if (pivot != k) {
            for (int j = k; j < SPECIES; j++) {
                double kept = matrix[k][j];
                matrix[k][j] = matrix[pivot][j];
                matrix[pivot][j] = kept;
            }
            double kept = right[k];
            right[k] = right[pivot];
            right[pivot] = kept;
        }
        for (int i = k + 1; i < SPECIES; i++) {
            const double multiplier = matrix[i][k] / matrix[k][k];
            for (int j = k + 1; j < SPECIES; j++) matrix[i][j] -= multiplier * matrix[k][j];
            right[i] -= multiplier * right[k];
        }
    }
    for (int i = SPECIES - 1; i >= 0; i--) {
        for (int j = i + 1; j < SPECIES; j++) right[i] -= matrix[i][j] * right[j];
        right[i] /= matrix[i][i];
    }
}

MEASURED int react(int cells, double (*ppb)[SPECIES], const double *kelvin, const double *sunlight, double interval) {
    int failures = 0;
    // [
    #pragma omp parallel for schedule(dynamic, 64) reduction(+ : failures)
    for (int cell = 0; cell < cells; cell++) {
        double constant[REACTIONS], guess[SPECIES];
        for (int r = 0; r < REACTIONS; r++) {
            const double driver = mechanism[r].second == NONE ? sunlight[cell] : exp(-mechanism[r].activation / kelvin[cell]);
            constant[r] = interval * mechanism[r].factor * driver;
        }
        for (int s = 0; s < SPECIES; s++) guess[s] = ppb[cell][s];
        int iteration;
        for (iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
            double jacobian[SPECIES][SPECIES] = {{0}}, correction[SPECIES];
            for (int s = 0; s < SPECIES; s++) {
                jacobian[s][s] = 1;
                correction[s] = ppb[cell][s] - guess[s];
            }
            for (int r = 0; r < REACTIONS; r++) {
                const int first = mechanism[r].first, second = mechanism[r].second;
                const double partner = second == NONE ? 1 : guess[second];
                for (int s = 0; s < SPECIES; s++) {
                    const double yield = mechanism[r].change[s] * constant[r];
                    correction[s] += yield * guess[first] * partner;
                    jacobian[s][first] -= yield * partner;
                    if (second != NONE) jacobian[s][second] -= yield * guess[first];
                }
            }
            solve(jacobian, correction);
            double error = 0;
            for (int s = 0; s < SPECIES; s++) {
                guess[s] = fmax(guess[s] + correction[s], 0);
                error = fmax(error, fabs(correction[s]) / (guess[s] + 1e-9));
            }
            if (error < 1e-7) break;
        }
        if (iteration == MAX_ITERATIONS) failures++;
        for (int s = 0; s < SPECIES; s++) ppb[cell][s] = guess[s];
    }
    // ]
    return failures;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    const double typical[SPECIES] = {10, 20, 50, 1e-4, 1e-2, 300};
    double (*ppb)[SPECIES] = zeroed(n, sizeof *ppb);
    double *spread = random_doubles((size_t)n * SPECIES), *kelvin = random_doubles(n), *sunlight = random_doubles(n);
    for (int cell = 0; cell < n; cell++) {
        kelvin[cell] = 270 + 35 * kelvin[cell];
        for (int s = 0; s < SPECIES; s++) ppb[cell][s] = typical[s] * (0.2 + spread[cell * SPECIES + s]);
    }
    int failures = 0;
    TIME(argument(argc, argv, 2), failures += react(n, ppb, kelvin, sunlight, 60));
    for (int s = 0; s < SPECIES; s++) {
        double total = 0;
        for (int cell = 0; cell < n; cell++) total += ppb[cell][s];
        printf("%.12g\n", total);
    }
    printf("%d\n", failures);
}
