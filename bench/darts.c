// sizes: 1000 16777216
/* Monte Carlo: the volume of a ball, from one linear congruential generator. OpenMP's form skips ahead in it. */
#include "bench.h"

#define FACTOR 6364136223846793005ull
#define INCREMENT 1442695040888963407ull

static inline double uniform(unsigned long long *state) {
    *state = *state * FACTOR + INCREMENT;
    return (int)(*state >> 33) / 2147483648.0;
}

#ifdef _OPENMP
static unsigned long long skipped(unsigned long long state, long draws) {
    for (unsigned long long factor = FACTOR, increment = INCREMENT; draws > 0; draws /= 2) {
        if (draws % 2) state = state * factor + increment;
        increment *= factor + 1;
        factor *= factor;
    }
    return state;
}

MEASURED long hits_among(int n, unsigned long long first) {
    long hits = 0;
    #pragma omp parallel for reduction(+ : hits)
    for (int part = 0; part < PARTS; part++) {
        unsigned long long state = skipped(first, 3L * part_start(n, part));
        for (int i = part_start(n, part), end = part_start(n, part + 1); i < end; i++) {
            const double x = uniform(&state);
            const double y = uniform(&state);
            const double z = uniform(&state);
            if (x * x + y * y + z * z < 1) hits++;
        }
    }
    return hits;
}
#else
MEASURED long hits_among(int n, unsigned long long state) {
    long hits = 0;
    // [
    for (int i = 0; i < n; i++) {
        const double x = uniform(&state);
        const double y = uniform(&state);
        const double z = uniform(&state);
        if (x * x + y * y + z * z < 1)
            hits++;
    }
    // ]
    return hits;
}
#endif

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    long hits = 0;
    TIME(argument(argc, argv, 2), hits = hits_among(n, 2024));
    printf("%ld\n", hits);
}
