// sizes: 6 8000
// tolerance: 1e-7
/* Prices of American put options, each by backward induction on a binomial tree. */
#include <math.h>

#include "bench.h"

#define LEVELS 64

typedef struct {
    double spot, strike, years, volatility, price;
} Option;

MEASURED void price_options(int n, double rate, Option *options) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        double interval = options[i].years / LEVELS;
        double up = exp(options[i].volatility * sqrt(interval)), down = 1 / up;
        double discount = exp(-rate * interval), chance_up = (1 / discount - down) / (up - down);
        double stock[LEVELS + 1], value[LEVELS + 1];
        for (int node = 0; node <= LEVELS; node++) {
            stock[node] = options[i].spot * pow(up, 2 * node - LEVELS);
            value[node] = fmax(options[i].strike - stock[node], 0);
        }
        for (int level = LEVELS - 1; level >= 0; level--) {
            for (int node = 0; node <= level; node++) {
                stock[node] *= up;
                double held = discount * (chance_up * value[node + 1] + (1 - chance_up) * value[node]);
                value[node] = fmax(held, options[i].strike - stock[node]);
            }
        }
        options[i].price = value[0];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Option *options = zeroed(n, sizeof *options);
    double *u = random_doubles(4 * n), total = 0, squares = 0;
    for (int i = 0; i < n; i++)
        options[i] = (Option){80 + 40 * u[4 * i], 80 + 40 * u[4 * i + 1], 0.25 + 2 * u[4 * i + 2], 0.1 + 0.4 * u[4 * i + 3], 0};
    TIME(argument(argc, argv, 2), price_options(n, 0.04, options));
    for (int i = 0; i < n; i++) {
        total += options[i].price;
        squares += options[i].price * options[i].price;
    }
    printf("%.9g %.9g\n", total, squares);
}
