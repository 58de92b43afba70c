// sizes: 12 30000
/* Land cover of satellite pixels by the majority vote of a random forest, and the number of pixels of each class. */
#include "bench.h"

#define BANDS 10
#define TREES 40
#define DEEPEST 10

enum { WATER, WOODLAND, GRASS, CROPS, BUILT_UP, BARE, CLASSES };

typedef struct {
    int band; /* negative in a leaf */
    float threshold;
    int left, right, label;
} Node;

static int predict(const Node *nodes, int root, const float *spectrum) {
    const Node *node = &nodes[root];
    while (node->band >= 0) node = &nodes[spectrum[node->band] <= node->threshold ? node->left : node->right];
    return node->label;
}

MEASURED void classify(int pixels, const float *reflectance, const Node *nodes, const int *roots, int trees, unsigned char *cover,
                       float *confidence, long *area) {
    memset(area, 0, CLASSES * sizeof *area);
    // [
    #pragma omp parallel for schedule(static) reduction(+ : area[:CLASSES])
    for (int pixel = 0; pixel < pixels; pixel++) {
        int votes[CLASSES] = {0};
        for (int tree = 0; tree < trees; tree++) votes[predict(nodes, roots[tree], reflectance + (size_t)pixel * BANDS)]++;
        int winner = 0;
        for (int label = 1; label < CLASSES; label++) {
            if (votes[label] > votes[winner]) winner = label;
        }
        cover[pixel] = (unsigned char)winner;
        confidence[pixel] = (float)votes[winner] / trees;
        area[winner]++;
    }
    // ]
}

/* Stands in for training: appends a tree of uneven depth and returns its root. */
static int grow(Node *nodes, int *used, int depth) {
    const int at = (*used)++;
    if (depth == DEEPEST || (depth > 3 && next_random() % 6 == 0)) {
        nodes[at] = (Node){.band = -1, .label = next_random() % CLASSES};
        return at;
    }
    nodes[at].band = next_random() % BANDS;
    nodes[at].threshold = 0.2f + next_random() % 600 / 1000.0f;
    nodes[at].left = grow(nodes, used, depth + 1);
    nodes[at].right = grow(nodes, used, depth + 1);
    return at;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Node *nodes = zeroed(TREES * (2 << DEEPEST), sizeof *nodes);
    int roots[TREES], used = 0;
    for (int tree = 0; tree < TREES; tree++) roots[tree] = grow(nodes, &used, 0);
    float *reflectance = random_floats((size_t)n * BANDS), *confidence = zeroed(n, sizeof(float));
    unsigned char *cover = zeroed(n, 1);
    long area[CLASSES];
    TIME(argument(argc, argv, 2), classify(n, reflectance, nodes, roots, TREES, cover, confidence, area));
    show(cover, n);
    show(confidence, n * sizeof(float));
    for (int label = 0; label < CLASSES; label++) printf("%ld\n", area[label]);
}
