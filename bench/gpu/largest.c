// sizes: 1000 16777216
// bytes: 4
/* The largest of some numbers, and where it first occurs. */
#include "bench.h"

MEASURED float largest(int n, const float *x, int *place) {
    float most = -1;
    int first = -1;
    // [
    for (int i = 0; i < n; i++)
        if (x[i] > most) {
            most = x[i];
            first = i;
        }
    // ]
    *place = first;
    return most;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float *x = random_floats(n), most = 0;
    int place = 0;
    TIME(argument(argc, argv, 2), most = largest(n, x, &place));
    printf("%g %d\n", most, place);
}
