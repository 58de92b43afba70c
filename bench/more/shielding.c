// sizes: 100 400000
// tolerance: 1e-4
/* Monte Carlo transport of neutrons through a slab: how many get through? */
#include <math.h>
#include <stdint.h>

#include "bench.h"

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return ((*state >> 11) + 0.5) / 9007199254740992.0;
}

MEASURED long shielding(int n, double thickness, double absorption) {
    long transmitted = 0;
    // [
    #pragma omp parallel for reduction(+ : transmitted)
    for (int p = 0; p < n; p++) {
        uint64_t state = (p + 1) * 0x9e3779b97f4a7c15ULL;
        double x = 0, mu = 1;
        while (1) {
            x -= mu * log(uniform(&state));
            if (x < 0) break;
            if (x > thickness) {
                transmitted++;
                break;
            }
            if (uniform(&state) < absorption) break;
            mu = 2 * uniform(&state) - 1;
        }
    }
    // ]
    return transmitted;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    long transmitted = 0;
    TIME(argument(argc, argv, 2), transmitted = shielding(n, 5, 0.05));
    printf("%ld\n", transmitted);
}
