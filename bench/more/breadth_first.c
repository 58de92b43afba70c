// sizes: 60 600000
/* Degrees of separation from one person in a contact network, by a bottom-up breadth-first search, one level at a time. */
#include "bench.h"

#define MOST_CONTACTS 12

MEASURED int search(int n, const int *degree, int (*contacts)[MOST_CONTACTS], int *distance, char *frontier, char *next) {
    for (int v = 0; v < n; v++) {
        distance[v] = v == 0 ? 0 : -1;
        frontier[v] = v == 0;
    }
    int level = 0, found = 1;
    // [
    while (found > 0) {
        found = 0;
        level++;
        #pragma omp parallel for reduction(+ : found)
        for (int v = 0; v < n; v++) {
            next[v] = 0;
            if (distance[v] >= 0) continue;
            for (int k = 0; k < degree[v]; k++) {
                if (frontier[contacts[v][k]]) {
                    distance[v] = level;
                    next[v] = 1;
                    found++;
                    break;
                }
            }
        }
        char *old = frontier;
        frontier = next;
        next = old;
    }
    // ]
    return level - 1;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    int *degree = zeroed(n, sizeof *degree), *distance = zeroed(n, sizeof *distance), farthest = 0;
    int (*contacts)[MOST_CONTACTS] = zeroed(n, sizeof *contacts);
    char *frontier = zeroed(n, 1), *next = zeroed(n, 1);
    for (int link = 0; link < 4 * n; link++) {
        int v = link / 4, reach = next_random() % 4 ? 50 : n, w = (v + 1 + next_random() % reach) % n;
        if (v == w || degree[v] == MOST_CONTACTS || degree[w] == MOST_CONTACTS) continue;
        contacts[v][degree[v]++] = w;
        contacts[w][degree[w]++] = v;
    }
    TIME(argument(argc, argv, 2), farthest = search(n, degree, contacts, distance, frontier, next));
    printf("%d\n", farthest);
    show(distance, n * sizeof *distance);
}
