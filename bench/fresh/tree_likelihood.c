// sizes: 12 64000
// tolerance: 1e-9
/* The log-likelihood of a DNA alignment on a phylogenetic tree, by Felsenstein's pruning with four classes of rates. */
#include <math.h>
#include "bench.h"

#define TAXA 24
#define NODES (2 * TAXA - 1)
#define RATES 4

enum { BASES = 4, GAP = 4 };

/* The leaves come first, every node stands after its children, and the root is last. */
typedef struct {
    int left, right;
    double transition[RATES][BASES][BASES]; /* along the branch above the node */
} Node;

static const double frequency[BASES] = {0.3, 0.2, 0.22, 0.28};

MEASURED double log_likelihood(const Node *tree, int sites, const unsigned char *alignment, const int *weight, double *per_site) {
    double total = 0;
    // [
    #pragma omp parallel for reduction(+ : total)
    for (int site = 0; site < sites; site++) {
        double partial[NODES][BASES];
        for (int taxon = 0; taxon < TAXA; taxon++) {
            int seen = alignment[(size_t)taxon * sites + site];
            for (int base = 0; base < BASES; base++) partial[taxon][base] = (seen == GAP || seen == base) ? 1.0 : 0.0;
        }
        double likelihood = 0;
        for (int rate = 0; rate < RATES; rate++) {
            for (int node = TAXA; node < NODES; node++) {
                int left = tree[node].left, right = tree[node].right;
                for (int from = 0; from < BASES; from++) {
                    double left_sum = 0, right_sum = 0;
                    for (int to = 0; to < BASES; to++) {
                        left_sum += tree[left].transition[rate][from][to] * partial[left][to];
                        right_sum += tree[right].transition[rate][from][to] * partial[right][to];
                    }
                    partial[node][from] = left_sum * right_sum;
                }
            }
            for (int base = 0; base < BASES; base++) likelihood += frequency[base] * partial[NODES - 1][base] / RATES;
        }
        per_site[site] = log(likelihood);
        total += weight[site] * per_site[site];
    }
    // ]
    return total;
}

int main(int argc, char **argv) {
    const int sites = argument(argc, argv, 1);
    const double speed[RATES] = {0.137, 0.477, 1.0, 2.386};
    Node *tree = zeroed(NODES, sizeof *tree);
    int orphans[TAXA], orphan_count = TAXA;
    for (int taxon = 0; taxon < TAXA; taxon++) orphans[taxon] = taxon;
    for (int node = TAXA; node < NODES; node++) {
        int pick = next_random() % orphan_count;
        tree[node].left = orphans[pick];
        orphans[pick] = orphans[--orphan_count];
        pick = next_random() % orphan_count;
        tree[node].right = orphans[pick];
        orphans[pick] = node;
    }
    for (int node = 0; node < NODES; node++) {
        double length = 0.01 + 0.002 * (next_random() % 100);
        for (int rate = 0; rate < RATES; rate++) {
            double kept = exp(-length * speed[rate]);
            for (int from = 0; from < BASES; from++)
                for (int to = 0; to < BASES; to++)
                    tree[node].transition[rate][from][to] = (1 - kept) * frequency[to] + (from == to ? kept : 0);
        }
    }
    unsigned char *alignment = zeroed((size_t)TAXA * sites, 1);
    int *weight = zeroed(sites, sizeof *weight);
    for (int site = 0; site < sites; site++) {
        unsigned ancestor = next_random() % BASES;
        weight[site] = 1 + next_random() % 3;
        for (int taxon = 0; taxon < TAXA; taxon++)
            alignment[(size_t)taxon * sites + site] = next_random() % 6 ? ancestor : next_random() % (GAP + 1);
    }
    double *per_site = zeroed(sites, sizeof *per_site), total = 0, squares = 0;
    TIME(argument(argc, argv, 2), total = log_likelihood(tree, sites, alignment, weight, per_site));
    for (int site = 0; site < sites; site++) squares += per_site[site] * per_site[site];
    printf("%.12g %.12g\n", total, squares);
}
