// sizes: 100 2000000
// tolerance: 1e-12
/* Prices of European calls and puts, by the formula of Black and Scholes. */
#include <math.h>

#include "bench.h"

static double normal(double x) { return 0.5 * erfc(-x * 0.7071067811865476); }

MEASURED void options(int n, double rate, double volatility, const double *spot, const double *strike, const double *years,
                      double *call, double *put) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        const double spread = volatility * sqrt(years[i]);
        const double d1 = (log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread;
        const double discounted = strike[i] * exp(-rate * years[i]);
        call[i] = spot[i] * normal(d1) - discounted * normal(d1 - spread);
        put[i] = call[i] + discounted - spot[i];
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    double *spot = random_doubles(n), *strike = random_doubles(n), *years = random_doubles(n);
    double *call = zeroed(n, sizeof *call), *put = zeroed(n, sizeof *put), total = 0;
    for (int i = 0; i < n; i++) {
        spot[i] = 50 + 100 * spot[i];
        strike[i] = 50 + 100 * strike[i];
        years[i] = 0.25 + 5 * years[i];
    }
    TIME(argument(argc, argv, 2), options(n, 0.03, 0.3, spot, strike, years, call, put));
    for (int i = 0; i < n; i++) total += call[i] + 2 * put[i];
    printf("%.17g\n", total);
}
