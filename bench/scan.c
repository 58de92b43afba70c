// sizes: 1000 8388608
// bytes: 12
/* A prefix sum: the offsets of rows, from their lengths. OpenMP's form has two passes, which is quicker than `inscan`. */
#include "bench.h"

#ifdef _OPENMP
MEASURED void offsets_of(int n, const int *length, long *offset) {
    long totals[PARTS + 1] = {0};
    #pragma omp parallel for
    for (int part = 0; part < PARTS; part++) {
        long total = 0;
        #pragma omp simd reduction(+ : total)
        for (int i = part_start(n, part); i < part_start(n, part + 1); i++) total += length[i];
        totals[part + 1] = total;
    }
    for (int part = 0; part < PARTS; part++) totals[part + 1] += totals[part];
    #pragma omp parallel for
    for (int part = 0; part < PARTS; part++) {
        long total = offset[0] + totals[part];
        for (int i = part_start(n, part), end = part_start(n, part + 1); i < end; i++) offset[i + 1] = total += length[i];
    }
}
#else
MEASURED void offsets_of(int n, const int *length, long *offset) {
    // [
    for (int i = 0; i < n; i++)
        offset[i + 1] = offset[i] + length[i];
    // ]
}
#endif

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    int *length = zeroed(n, sizeof *length);
    long *offset = zeroed(n + 1, sizeof *offset);
    unsigned long digest = 0;
    for (int i = 0; i < n; i++) length[i] = (int)(next_random() % 100);
    TIME(argument(argc, argv, 2), offsets_of(n, length, offset));
    for (int i = 0; i <= n; i++) digest = 31 * digest + (unsigned long)offset[i];
    printf("%lu\n", digest);
}
