// sizes: 60 1200000
// tolerance: 1e-7
/* The log-likelihood of a logistic regression and its gradient, summed over a cohort of patients. */
#include <math.h>

#include "bench.h"

#define PREDICTORS 12

typedef struct {
    float predictors[PREDICTORS];
    int relapsed;
} Patient;

MEASURED double log_likelihood(int n, const Patient *patients, const double *coefficients, double *gradient) {
    double total = 0;
    for (int j = 0; j < PREDICTORS; j++) gradient[j] = 0;
    // [
    #pragma omp parallel for reduction(+ : total, gradient[:PREDICTORS])
    for (int i = 0; i < n; i++) {
        double log_odds = 0;
        for (int j = 0; j < PREDICTORS; j++) log_odds += coefficients[j] * patients[i].predictors[j];
        double chance = 1 / (1 + exp(-log_odds));
        total += patients[i].relapsed ? log(chance) : log1p(-chance);
        for (int j = 0; j < PREDICTORS; j++) gradient[j] += (patients[i].relapsed - chance) * patients[i].predictors[j];
    }
    // ]
    return total;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Patient *patients = zeroed(n, sizeof *patients);
    double coefficients[PREDICTORS], gradient[PREDICTORS], total = 0, weighted = 0;
    for (int j = 0; j < PREDICTORS; j++) coefficients[j] = j % 2 ? -0.3 : 0.1 * j + 0.2;
    for (int i = 0; i < n; i++) {
        patients[i].predictors[0] = 1;
        for (int j = 1; j < PREDICTORS; j++) patients[i].predictors[j] = next_random() % 1000 / 1000.0f;
        patients[i].relapsed = next_random() % 1000 < 600 * patients[i].predictors[2];
    }
    TIME(argument(argc, argv, 2), total = log_likelihood(n, patients, coefficients, gradient));
    for (int j = 0; j < PREDICTORS; j++) weighted += (j + 1) * gradient[j];
    printf("%.9g %.9g %.9g\n", total, gradient[0], weighted);
}
