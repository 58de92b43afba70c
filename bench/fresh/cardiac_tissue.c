// sizes: 6 280
// tolerance: 1e-4
/* An excitation wave in a scarred sheet of heart muscle: two-current cell kinetics and diffusion, with activation times. */
#include <math.h>
#include "bench.h"

typedef struct {
    float tau_in, tau_out, tau_open, tau_close, threshold, steepness;
} Cell;

/* The arrays have a rim of ghost cells: (n + 2) by (n + 2). */
MEASURED void advance(int n, int steps, float start, float dt, Cell cell, const float *coupling, float *voltage, float *gate,
                      float *reacted, float *activation) {
    const int width = n + 2;
    // [
    for (int step = 0; step < steps; step++) {
        const float now = start + step * dt;
        #pragma omp parallel for collapse(2)
        for (int i = 1; i <= n; i++) {
            for (int j = 1; j <= n; j++) {
                int at = i * width + j;
                float v = voltage[at];
                float steady = 1.0f / (1.0f + expf(cell.steepness * (v - cell.threshold)));
                float tau = cell.tau_close + (cell.tau_open - cell.tau_close) * steady;
                gate[at] = steady + (gate[at] - steady) * expf(-dt / tau);
                float current = gate[at] * v * v * (1.0f - v) / cell.tau_in - v / cell.tau_out;
                if (now < 2.0f && j <= 1 + n / 10) current += 0.2f;
                reacted[at] = v + dt * current;
            }
        }
        for (int k = 1; k <= n; k++) {
            reacted[k] = reacted[width + k];
            reacted[(n + 1) * width + k] = reacted[n * width + k];
            reacted[k * width] = reacted[k * width + 1];
            reacted[k * width + n + 1] = reacted[k * width + n];
        }
        #pragma omp parallel for collapse(2)
        for (int i = 1; i <= n; i++) {
            for (int j = 1; j <= n; j++) {
                int at = i * width + j;
                float v = reacted[at], own = coupling[at];
                float along = (own + coupling[at - 1]) * (reacted[at - 1] - v) + (own + coupling[at + 1]) * (reacted[at + 1] - v);
                float across = (own + coupling[at - width]) * (reacted[at - width] - v) +
                               (own + coupling[at + width]) * (reacted[at + width] - v);
                float updated = v + 0.5f * dt * (along + 0.25f * across);
                if (activation[at] < 0 && updated >= 0.5f)
                    activation[at] = now + dt * (0.5f - voltage[at]) / (updated - voltage[at]);
                voltage[at] = updated;
            }
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), cells = (n + 2) * (n + 2), steps = 50;
    const Cell cell = {0.3f, 6.0f, 120.0f, 150.0f, 0.13f, 40.0f};
    const float dt = 0.1f;
    float *coupling = random_floats(cells), *voltage = random_floats(cells), *gate = random_floats(cells);
    float *reacted = zeroed(cells, sizeof(float)), *activation = zeroed(cells, sizeof(float));
    for (int at = 0; at < cells; at++) {
        coupling[at] = coupling[at] < 0.15f ? 0.1f : 1.5f;
        voltage[at] *= 0.01f;
        gate[at] = 0.8f + 0.2f * gate[at];
        activation[at] = -1;
    }
    int call = 0;
    TIME(argument(argc, argv, 2),
         advance(n, steps, dt * steps * (call++ % 100), dt, cell, coupling, voltage, gate, reacted, activation));
    double voltages = 0, gates = 0, times = 0;
    for (int i = 1; i <= n; i++) {
        for (int j = 1; j <= n; j++) {
            int at = i * (n + 2) + j;
            voltages += voltage[at];
            gates += gate[at];
            times += activation[at] < 0 ? (double)dt * steps * call : activation[at];
        }
    }
    printf("%.12g %.12g %.12g\n", voltages, gates, times);
}
