// sizes: 1000 8388608
/* An ordered filter: the numbers of the points that lie in a disc. OpenMP's form counts first. */
#include "bench.h"

#ifdef _OPENMP
MEASURED int points_inside(int n, const float *x, const float *y, int *inside) {
    int counts[PARTS + 1] = {0};
    #pragma omp parallel for
    for (int part = 0; part < PARTS; part++) {
        int count = 0;
        #pragma omp simd reduction(+ : count)
        for (int i = part_start(n, part); i < part_start(n, part + 1); i++) count += x[i] * x[i] + y[i] * y[i] < 0.4f;
        counts[part + 1] = count;
    }
    for (int part = 0; part < PARTS; part++) counts[part + 1] += counts[part];
    #pragma omp parallel for
    for (int part = 0; part < PARTS; part++)
        for (int i = part_start(n, part), end = part_start(n, part + 1), kept = counts[part]; i < end; i++)
            if (x[i] * x[i] + y[i] * y[i] < 0.4f) inside[kept++] = i;
    return counts[PARTS];
}
#else
MEASURED int points_inside(int n, const float *x, const float *y, int *inside) {
    int kept = 0;
    // [
    for (int i = 0; i < n; i++)
        if (x[i] * x[i] + y[i] * y[i] < 0.4f)
            inside[kept++] = i;
    // ]
    return kept;
}
#endif

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float *x = random_floats(n), *y = random_floats(n);
    int *inside = zeroed(n, sizeof *inside), kept = 0;
    unsigned long digest = 0;
    TIME(argument(argc, argv, 2), kept = points_inside(n, x, y, inside));
    for (int i = 0; i < kept; i++) digest = 31 * digest + (unsigned long)inside[i];
    printf("%d %lu\n", kept, digest);
}
