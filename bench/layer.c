// sizes: 16 768
/* A dense layer of a neural network for a batch of samples, with a row of weights for each output. */
#include "bench.h"

MEASURED void layer(int batch, int inputs, int outputs, const float *weights, const float *bias, const float *in, float *out) {
    // [
    #pragma omp parallel for
    for (int sample = 0; sample < batch; sample++)
        for (int o = 0; o < outputs; o++) {
            float sum = bias[o];
            for (int i = 0; i < inputs; i++)
                sum += weights[o * inputs + i] * in[sample * inputs + i];
            out[sample * outputs + o] = sum > 0 ? sum : 0;
        }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float *weights = random_floats(n * n), *bias = random_floats(n), *in = random_floats(n * n), *out = zeroed(n * n, sizeof *out);
    for (int at = 0; at < n * n; at++) weights[at] -= 0.5f;
    TIME(argument(argc, argv, 2), layer(n, n, n, weights, bias, in, out));
    show(out, n * n * sizeof *out);
}
