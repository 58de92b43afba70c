// sizes: 80 40000
/* Triangles through each vertex of a network, by merging sorted neighbour lists, and the clustering coefficients they give. */
#include "bench.h"

#define REACH 64

typedef struct {
    int vertices;
    int *start, *neighbours;
} Graph;

MEASURED long count_triangles(const Graph *graph, double *coefficient) {
    long corners = 0;
    // [
    #pragma omp parallel for reduction(+ : corners) schedule(dynamic, 64)
    for (int v = 0; v < graph->vertices; v++) {
        int degree = graph->start[v + 1] - graph->start[v], shared = 0;
        for (int edge = graph->start[v]; edge < graph->start[v + 1]; edge++) {
            int w = graph->neighbours[edge];
            int a = graph->start[v], b = graph->start[w];
            while (a < graph->start[v + 1] && b < graph->start[w + 1]) {
                if (graph->neighbours[a] < graph->neighbours[b]) {
                    a++;
                } else if (graph->neighbours[a] > graph->neighbours[b]) {
                    b++;
                } else {
                    shared++;
                    a++;
                    b++;
                }
            }
        }
        coefficient[v] = degree > 1 ? (double)shared / (degree * (degree - 1)) : 0;
        corners += shared / 2;
    }
    // ]
    return corners / 3;
}

/* Symmetric, and more often true of sociable vertices. */
static int are_linked(const float *sociability, unsigned v, unsigned w) {
    unsigned hash = (v + w) * 2654435761u ^ v * w * 40503u;
    hash = (hash ^ hash >> 15) * 2246822519u;
    return v != w && (hash >> 16) / 65536.0 < 0.4 * sociability[v] * sociability[w];
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Graph graph = {n, zeroed(n + 1, sizeof(int)), zeroed(2 * REACH * n, sizeof(int))};
    float *sociability = random_floats(n);
    double *coefficient = zeroed(n, sizeof *coefficient);
    long triangles = 0;
    for (int v = 0, edges = 0; v < n; v++) {
        for (int w = v < REACH ? 0 : v - REACH; w <= v + REACH && w < n; w++)
            if (are_linked(sociability, v, w)) graph.neighbours[edges++] = w;
        graph.start[v + 1] = edges;
    }
    TIME(argument(argc, argv, 2), triangles = count_triangles(&graph, coefficient));
    printf("%ld\n", triangles);
    show(coefficient, n * sizeof *coefficient);
}
