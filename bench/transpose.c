// sizes: 32 3000
/* The transpose of a square matrix. */
#include "bench.h"

MEASURED void transpose(int n, const float *in, float *out) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            out[j * n + i] = in[i * n + j];
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float *in = random_floats(n * n), *out = zeroed(n * n, sizeof *out);
    TIME(argument(argc, argv, 2), transpose(n, in, out));
    show(out, n * n * sizeof *out);
}
