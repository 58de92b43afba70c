// sizes: 8 40000
// tolerance: 1e-7
/* Welch's t statistic of every gene's log expression between treated and control samples, skipping failed measurements. */
#include <math.h>

#include "bench.h"

MEASURED void compare_groups(int genes, int samples, float **expression, const int *group, double *fold_change, double *statistic) {
    // [
    #pragma omp parallel for
    for (int gene = 0; gene < genes; gene++) {
        int count[2] = {0, 0};
        double mean[2] = {0, 0}, scatter[2] = {0, 0};
        for (int sample = 0; sample < samples; sample++) {
            if (expression[gene][sample] < 0) continue;
            int g = group[sample];
            double level = log2(expression[gene][sample] + 1.0), deviation = level - mean[g];
            count[g]++;
            mean[g] += deviation / count[g];
            scatter[g] += deviation * (level - mean[g]);
        }
        if (count[0] < 2 || count[1] < 2) {
            fold_change[gene] = statistic[gene] = 0;
        } else {
            double variance = scatter[0] / (count[0] * (count[0] - 1)) + scatter[1] / (count[1] * (count[1] - 1));
            fold_change[gene] = mean[1] - mean[0];
            statistic[gene] = fold_change[gene] / sqrt(variance);
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int genes = argument(argc, argv, 1), samples = 150;
    float **expression = zeroed(genes, sizeof *expression);
    int *group = zeroed(samples, sizeof *group);
    double *fold_change = zeroed(genes, sizeof *fold_change), *statistic = zeroed(genes, sizeof *statistic), changes = 0, statistics = 0;
    for (int sample = 0; sample < samples; sample++) group[sample] = next_random() % 2;
    for (int gene = 0; gene < genes; gene++) {
        expression[gene] = random_floats(samples);
        for (int sample = 0; sample < samples; sample++) {
            expression[gene][sample] *= gene % 7 == 0 && group[sample] ? 900 : 400;
            if (next_random() % 50 == 0) expression[gene][sample] = -1;
        }
    }
    TIME(argument(argc, argv, 2), compare_groups(genes, samples, expression, group, fold_change, statistic));
    for (int gene = 0; gene < genes; gene++) {
        changes += fabs(fold_change[gene]);
        statistics += fabs(statistic[gene]);
    }
    printf("%.9g %.9g\n", changes, statistics);
}
