// sizes: 4 10000
// tolerance: 1e-9
/* Fatigue damage at the welds of a structure: rainflow counting of each stress history, Goodman's correction, Miner's sum. */
#include <math.h>
#include "bench.h"

#define SAMPLES 512
#define CHANNELS 6

typedef struct {
    double ultimate, knee_amplitude, knee_cycles, slope_above, slope_below;
} Material;

typedef struct {
    double unit_stress[CHANNELS], residual_stress;
    int material;
} Weld;

static double cycle_damage(const Material *material, double from, double to) {
    double amplitude = 0.5 * fabs(to - from), mean = 0.5 * (to + from);
    if (mean > 0) amplitude /= fmax(1 - mean / material->ultimate, 0.05);
    double ratio = amplitude / material->knee_amplitude;
    if (ratio < 0.1) return 0;
    return pow(ratio, ratio > 1 ? material->slope_above : material->slope_below) / material->knee_cycles;
}

MEASURED void assess(int count, const Weld *welds, const Material *materials, double loads[SAMPLES][CHANNELS], double *damage,
                     int *cycles) {
    // [
    #pragma omp parallel for schedule(static)
    for (int w = 0; w < count; w++) {
        const Weld *weld = &welds[w];
        const Material *material = &materials[weld->material];
        double stack[SAMPLES], sum = 0;
        int depth = 0, closed = 0;
        for (int t = 0; t < SAMPLES; t++) {
            double stress = weld->residual_stress;
            for (int c = 0; c < CHANNELS; c++) stress += weld->unit_stress[c] * loads[t][c];

            /* Only turning points are kept. */
            if (depth >= 2 && (stack[depth - 1] - stack[depth - 2]) * (stress - stack[depth - 1]) >= 0) depth--;
            stack[depth++] = stress;

            while (depth >= 4) {
                double inner = fabs(stack[depth - 2] - stack[depth - 3]);
                if (inner > fabs(stack[depth - 1] - stack[depth - 2]) || inner > fabs(stack[depth - 3] - stack[depth - 4])) break;
                sum += cycle_damage(material, stack[depth - 3], stack[depth - 2]);
                closed++;
                stack[depth - 3] = stack[depth - 1];
                depth -= 2;
            }
        }
        for (int k = 1; k < depth; k++) sum += 0.5 * cycle_damage(material, stack[k - 1], stack[k]);
        damage[w] = sum;
        cycles[w] = closed;
    }
    // ]
}

int main(int argc, char **argv) {
    const int count = argument(argc, argv, 1);
    const Material materials[] = {{510, 36, 5e6, 3, 5}, {690, 45, 5e6, 3, 5}, {310, 20, 1e7, 3.4, 5.4}};
    static double loads[SAMPLES][CHANNELS];
    double *gusts = random_doubles(SAMPLES * CHANNELS), *shapes = random_doubles((size_t)count * CHANNELS);
    for (int t = 1; t < SAMPLES; t++)
        for (int c = 0; c < CHANNELS; c++) loads[t][c] = 0.85 * loads[t - 1][c] + gusts[t * CHANNELS + c] - 0.5;
    Weld *welds = zeroed(count, sizeof *welds);
    for (int w = 0; w < count; w++) {
        for (int c = 0; c < CHANNELS; c++) welds[w].unit_stress[c] = 80 * (shapes[(size_t)w * CHANNELS + c] - 0.5);
        welds[w].residual_stress = next_random() % 120 - 30.0;
        welds[w].material = next_random() % 3;
    }
    double *damage = zeroed(count, sizeof *damage);
    int *cycles = zeroed(count, sizeof *cycles);
    TIME(argument(argc, argv, 2), assess(count, welds, materials, loads, damage, cycles));
    double total = 0, worst = 0, counted = 0;
    for (int w = 0; w < count; w++) {
        total += damage[w];
        worst = fmax(worst, damage[w]);
        counted += cycles[w];
    }
    printf("%.12g %.12g %.12g\n", 1e6 * total, 1e6 * worst, counted);
}
