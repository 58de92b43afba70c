// sizes: 50 200000
/* The nearest of some centres to each point, as in a step of k-means. */
#include <float.h>

#include "bench.h"

static float squared_distance(const float *a, const float *b, int dimensions) {
    float sum = 0;
    for (int d = 0; d < dimensions; d++) sum += (a[d] - b[d]) * (a[d] - b[d]);
    return sum;
}

MEASURED void centres(int n, int count, int dimensions, const float *points, const float *middles, int *nearest) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        float least = FLT_MAX;
        int best = 0;
        for (int c = 0; c < count; c++) {
            const float distance = squared_distance(points + i * dimensions, middles + c * dimensions, dimensions);
            if (distance < least) {
                least = distance;
                best = c;
            }
        }
        nearest[i] = best;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float *points = random_floats(n * 16), *middles = random_floats(64 * 16);
    int *nearest = zeroed(n, sizeof *nearest);
    TIME(argument(argc, argv, 2), centres(n, 64, 16, points, middles, nearest));
    show(nearest, n * sizeof *nearest);
}
