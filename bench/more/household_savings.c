// sizes: 4 320
// tolerance: 1e-9
/* A household's best saving under uncertain income, by iterating Bellman's equation on a grid of assets until it settles. */
#include "bench.h"
#include <math.h>

#define INCOMES 7
#define MAX_SWEEPS 500

typedef struct {
    double discount, interest, income[INCOMES], transition[INCOMES][INCOMES];
} Economy;

MEASURED int solve_bellman(const Economy *economy, int points, const double *assets, double value[INCOMES][points],
                           double expected[INCOMES][points], int policy[INCOMES][points]) {
    memset(value, 0, INCOMES * sizeof *value);
    int sweeps = 0;
    double change = 1;
    // [
    while (change > 1e-4 && sweeps < MAX_SWEEPS) {
        #pragma omp parallel for collapse(2)
        for (int now = 0; now < INCOMES; now++) {
            for (int saved = 0; saved < points; saved++) {
                double sum = 0;
                for (int next = 0; next < INCOMES; next++) sum += economy->transition[now][next] * value[next][saved];
                expected[now][saved] = economy->discount * sum;
            }
        }
        change = 0;
        #pragma omp parallel for collapse(2) reduction(max : change)
        for (int now = 0; now < INCOMES; now++) {
            for (int held = 0; held < points; held++) {
                const double cash = (1 + economy->interest) * assets[held] + economy->income[now];
                double best = -INFINITY;
                int choice = 0;
                for (int saved = 0; saved < points; saved++) {
                    const double consumption = cash - assets[saved];
                    if (consumption <= 0) break;
                    const double candidate = -1 / consumption + expected[now][saved]; /* relative risk aversion of 2 */
                    if (candidate > best) {
                        best = candidate;
                        choice = saved;
                    }
                }
                change = fmax(change, fabs(best - value[now][held]));
                value[now][held] = best;
                policy[now][held] = choice;
            }
        }
        sweeps++;
    }
    // ]
    return sweeps;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Economy economy = {.discount = 0.92, .interest = 0.04};
    for (int now = 0; now < INCOMES; now++) {
        economy.income[now] = exp(0.25 * (now - INCOMES / 2));
        double total = 0;
        for (int next = 0; next < INCOMES; next++) {
            const double shock = (next - INCOMES / 2) - 0.9 * (now - INCOMES / 2);
            economy.transition[now][next] = exp(-shock * shock);
            total += economy.transition[now][next];
        }
        for (int next = 0; next < INCOMES; next++) economy.transition[now][next] /= total;
    }
    double *assets = zeroed(n, sizeof(double));
    for (int held = 0; held < n; held++) assets[held] = 30.0 * held * held / ((double)n * n);
    double (*value)[n] = zeroed(INCOMES, sizeof *value), (*expected)[n] = zeroed(INCOMES, sizeof *expected);
    int (*policy)[n] = zeroed(INCOMES, sizeof *policy), sweeps = 0;
    TIME(argument(argc, argv, 2), sweeps = solve_bellman(&economy, n, assets, value, expected, policy));
    double welfare = 0, savings = 0;
    for (int now = 0; now < INCOMES; now++) {
        for (int held = 0; held < n; held++) {
            welfare += value[now][held];
            savings += assets[policy[now][held]];
        }
    }
    printf("%d %.12g %.12g\n", sweeps, welfare, savings);
}
