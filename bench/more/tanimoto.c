// sizes: 10 3000
/* Tanimoto similarities between the bit fingerprints of a library of molecules, as a packed lower triangle. */
#include <stdint.h>

#include "bench.h"

MEASURED void similarities(size_t molecules, size_t words, const uint64_t *fingerprints, const int *bits_set, float *similarity) {
    // [
    #pragma omp parallel for schedule(dynamic)
    for (size_t i = 1; i < molecules; i++) {
        for (size_t j = 0; j < i; j++) {
            int common = 0;
            for (size_t word = 0; word < words; word++)
                common += __builtin_popcountll(fingerprints[i * words + word] & fingerprints[j * words + word]);
            int either = bits_set[i] + bits_set[j] - common;
            similarity[i * (i - 1) / 2 + j] = either ? (float)common / either : 0;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const size_t molecules = argument(argc, argv, 1), words = 16, pairs = molecules * (molecules - 1) / 2;
    uint64_t *fingerprints = zeroed(molecules * words, sizeof *fingerprints);
    int *bits_set = zeroed(molecules, sizeof *bits_set);
    float *similarity = zeroed(pairs + 1, sizeof *similarity);
    for (size_t i = 0; i < molecules; i++) {
        for (size_t bit = 0; bit < 64 * words; bit++) {
            if (next_random() % 8) continue;
            fingerprints[i * words + bit / 64] |= (uint64_t)1 << bit % 64;
            bits_set[i]++;
        }
    }
    TIME(argument(argc, argv, 2), similarities(molecules, words, fingerprints, bits_set, similarity));
    show(similarity, pairs * sizeof *similarity);
}
