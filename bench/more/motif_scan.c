// sizes: 200 4000000
/* Scores both strands of a genome against a binding motif's weight matrix, and counts the sites above a threshold. */
#include "bench.h"

static int base_number(char letter) {
    switch (letter) {
    case 'A': return 0;
    case 'C': return 1;
    case 'G': return 2;
    case 'T': return 3;
    default: return -1;
    }
}

MEASURED int scan(long length, const char *genome, int width, int weights[][4], int threshold, short *scores) {
    int sites = 0;
    // [
    #pragma omp parallel for reduction(+ : sites)
    for (long start = 0; start <= length - width; start++) {
        int forward = 0, reverse = 0;
        for (int k = 0; k < width; k++) {
            int base = base_number(genome[start + k]);
            if (base < 0) {
                forward = reverse = -9999;
                break;
            }
            forward += weights[k][base];
            reverse += weights[width - 1 - k][3 - base];
        }
        scores[start] = forward > reverse ? forward : reverse;
        if (scores[start] >= threshold) sites++;
    }
    // ]
    return sites;
}

int main(int argc, char **argv) {
    const int length = argument(argc, argv, 1);
    char *genome = zeroed(length, sizeof *genome);
    short *scores = zeroed(length, sizeof *scores);
    int weights[14][4], sites = 0;
    for (int i = 0; i < length; i++) genome[i] = next_random() % 500 ? "ACGT"[next_random() % 4] : 'N';
    for (int k = 0; k < 14; k++)
        for (int base = 0; base < 4; base++) weights[k][base] = (int)(next_random() % 300) - 180;
    TIME(argument(argc, argv, 2), sites = scan(length, genome, 14, weights, 200, scores));
    printf("%d\n", sites);
    show(scores, length * sizeof *scores);
}
