// sizes: 24 450
/* Shortest routes between all pairs of towns, by Floyd and Warshall, with the next town of each. */
#include "bench.h"

#define FAR 1000000000

MEASURED void routes(int n, const int *roads, int *distance, int *next) {
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            distance[i * n + j] = i == j ? 0 : roads[i * n + j] ? roads[i * n + j] : FAR;
            next[i * n + j] = j;
        }
    for (int k = 0; k < n; k++) {
        #pragma omp parallel for
        for (int i = 0; i < n; i++) {
            if (i == k) continue;
            for (int j = 0; j < n; j++) {
                int through = distance[i * n + k] + distance[k * n + j];
                if (through < distance[i * n + j]) {
                    distance[i * n + j] = through;
                    next[i * n + j] = next[i * n + k];
                }
            }
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    int *roads = zeroed(n * n, sizeof *roads), *distance = zeroed(n * n, sizeof *distance), *next = zeroed(n * n, sizeof *next);
    for (int at = 0; at < n * n; at++) roads[at] = next_random() % 10 ? 0 : 1 + next_random() % 100;
    TIME(argument(argc, argv, 2), routes(n, roads, distance, next));
    show(distance, n * n * sizeof *distance);
    show(next, n * n * sizeof *next);
}
