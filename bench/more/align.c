// sizes: 20 5000
/* Smith-Waterman scores of many short reads against one reference. */
#include "bench.h"

#define READ 64
#define REFERENCE 128
#define MAX(a, b) ((a) > (b) ? (a) : (b))

MEASURED void align(int n, const char *reads, const char *reference, int *scores) {
    // [
    #pragma omp parallel for
    for (int r = 0; r < n; r++) {
        const char *read = reads + r * READ;
        int row[REFERENCE + 1] = {0};
        int best = 0;
        for (int i = 0; i < READ; i++) {
            int diagonal = 0;
            for (int j = 1; j <= REFERENCE; j++) {
                int score = diagonal + (read[i] == reference[j - 1] ? 2 : -1);
                score = MAX(score, row[j] - 2);
                score = MAX(score, row[j - 1] - 2);
                score = MAX(score, 0);
                diagonal = row[j];
                row[j] = score;
                if (score > best) best = score;
            }
        }
        scores[r] = best;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    char *reads = zeroed(n, READ), reference[REFERENCE];
    int *scores = zeroed(n, sizeof *scores);
    for (int i = 0; i < n * READ; i++) reads[i] = "ACGT"[next_random() % 4];
    for (int i = 0; i < REFERENCE; i++) reference[i] = "ACGT"[next_random() % 4];
    TIME(argument(argc, argv, 2), align(n, reads, reference, scores));
    show(scores, n * sizeof *scores);
}
