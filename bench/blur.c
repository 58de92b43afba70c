// sizes: 24 2048
/* A Gaussian blur of a square image, whose border pixels repeat outwards. */
#include "bench.h"

static int clamped(int at, int n) { return at < 0 ? 0 : at >= n ? n - 1 : at; }

MEASURED void blur(int n, int radius, const float *weights, const float *in, float *out) {
    // [
    #pragma omp parallel for
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {
            float sum = 0;
            for (int dy = -radius; dy <= radius; dy++)
                for (int dx = -radius; dx <= radius; dx++)
                    sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] * in[clamped(y + dy, n) * n + clamped(x + dx, n)];
            out[y * n + x] = sum;
        }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    const float row[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
    float weights[25], *in = random_floats(n * n), *out = zeroed(n * n, sizeof *out);
    for (int at = 0; at < 25; at++) weights[at] = row[at / 5] * row[at % 5];
    TIME(argument(argc, argv, 2), blur(n, 2, weights, in, out));
    show(out, n * n * sizeof *out);
}
