#include <stdio.h>
#include <stdlib.h>

#include "plate.h"

static plate now, next;

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 1;
    warm(now, steps);
    for (int step = 0; step < steps; step++) {
        diffuse(next, now);
        diffuse(now, next);
    }
    printf("peak after %d steps: %.4f\n", steps, peak(now));
    return 0;
}
