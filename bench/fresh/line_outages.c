// sizes: 10 480
/* Screens a power grid for the loss of any two lines at once: the overloads that outage distribution factors predict. */
#include <math.h>
#include "bench.h"

/* shift[a][m] is the share of line a's flow that moves to line m when a alone is lost. */
MEASURED float screen(int lines, float shift[lines][lines], const float *flow, const float *rating, float *worst_loading,
                      int *worst_partner, long *insecure_pairs) {
    float highest = 0;
    long insecure = 0;
    // [
    #pragma omp parallel for schedule(dynamic) reduction(max : highest) reduction(+ : insecure)
    for (int a = 0; a < lines; a++) {
        worst_loading[a] = 0;
        worst_partner[a] = -1;
        for (int b = a + 1; b < lines; b++) {
            float determinant = 1 - shift[a][b] * shift[b][a];
            if (fabsf(determinant) < 1e-4f) continue; /* the pair splits the grid */
            float moved_a = (flow[a] + shift[b][a] * flow[b]) / determinant;
            float moved_b = (flow[b] + shift[a][b] * flow[a]) / determinant;
            float peak = 0;
            for (int m = 0; m < lines; m++) {
                if (m == a || m == b) continue;
                float loading = fabsf(flow[m] + shift[a][m] * moved_a + shift[b][m] * moved_b) / rating[m];
                if (loading > peak) peak = loading;
            }
            if (peak > 1) insecure++;
            if (peak > worst_loading[a]) {
                worst_loading[a] = peak;
                worst_partner[a] = b;
            }
        }
        if (worst_loading[a] > highest) highest = worst_loading[a];
    }
    // ]
    *insecure_pairs = insecure;
    return highest;
}

int main(int argc, char **argv) {
    const int lines = argument(argc, argv, 1);
    float(*shift)[lines] = (float(*)[lines])random_floats((size_t)lines * lines);
    float *flow = random_floats(lines), *rating = random_floats(lines);
    for (int a = 0; a < lines; a++) {
        rating[a] = 200 + 400 * rating[a];
        flow[a] = 1.7f * (flow[a] - 0.5f) * rating[a];
        for (int m = 0; m < lines; m++) shift[a][m] = m == a ? -1 : (2 * shift[a][m] - 1) / (1 + 0.5f * abs(m - a));
    }
    for (int a = 0; a + 1 < lines; a += 37) shift[a][a + 1] = shift[a + 1][a] = 1; /* double circuits that feed a town alone */
    float *worst_loading = zeroed(lines, sizeof *worst_loading), highest = 0;
    int *worst_partner = zeroed(lines, sizeof *worst_partner);
    long insecure = 0;
    TIME(argument(argc, argv, 2), highest = screen(lines, shift, flow, rating, worst_loading, worst_partner, &insecure));
    printf("%ld %.9g\n", insecure, highest);
    show(worst_loading, lines * sizeof *worst_loading);
    show(worst_partner, lines * sizeof *worst_partner);
}
