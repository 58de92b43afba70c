/* Calls each of its functions again and again, with what must be noticed changed in between. */
#define _GNU_SOURCE
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 12, MANY = 1 << 22 };

void smooth(int n, unsigned char ***to, unsigned char ***from) {
    for (int z = 0; z < n; z++)
        for (int y = 0; y < n; y++)
            for (int x = 1; x < n - 1; x++) to[z][y][x] += from[z][y][x - 1] / 2 + from[z][y][x + 1];
}

void gather(int n, const unsigned *places, const unsigned *values, unsigned *out) {
    for (int i = 0; i < n; i++) out[i] = values[places[i]] + 1;
}

void steps(int n, unsigned *now, unsigned *next) {
    for (int step = 0; step < 150; step++) {
        for (int i = 1; i < n - 1; i++) next[i] = now[i - 1] + 3 * now[i + 1];
        unsigned *const old = now;
        now = next, next = old;
        now[n]++;
        if (step % 70 == 5) next[n - 2] = step;
        if (step % 70 == 9) printf("%u\n", now[n - 2]);
    }
}

static unsigned char ***new_cube(void) {
    unsigned char ***cube = malloc(SIDE * sizeof *cube);
    for (int z = 0; z < SIDE; z++) {
        cube[z] = malloc(SIDE * sizeof **cube);
        for (int y = 0; y < SIDE; y++) {
            cube[z][y] = malloc(SIDE);
            for (int x = 0; x < SIDE; x++) cube[z][y][x] = rand();
        }
    }
    return cube;
}

static void show(const unsigned *numbers, int count) {
    unsigned digest = 0;
    for (int at = 0; at < count; at++) digest = 31 * digest + numbers[at];
    printf("%u\n", digest);
}

int main(void) {
    unsigned char ***a = new_cube(), ***b = new_cube(), ***spare = new_cube();
    unsigned *places = calloc(MANY, sizeof *places), *values = calloc(2 * MANY, sizeof *values);
    DIR *threads;
    for (int round = 0; round < 9; round++) {
        if (round == 5) b[7][3] = spare[0][0];
        if (round == 7) b[2][2] = a[9][9];
        smooth(round == 3 ? SIDE - 1 : SIDE, a, b);
        for (int row = 0; row < SIDE * SIDE; row++) show((unsigned *)a[row / SIDE][row % SIDE], SIDE / 4);
    }
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < MANY; i++) places[i] = i / 2, values[i] = i;
        places[MANY / 3 * 2] = MANY - 1 + round;
        gather(MANY, places, values, values + MANY);
        show(values + MANY, MANY);
    }
    steps(50000, values, values + MANY);
    show(values, 50000);

    threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads)) != NULL;) {
        cpu_set_t cores;
        if (atoi(thread->d_name) && sched_getaffinity(atoi(thread->d_name), sizeof cores, &cores) == 0)
            fprintf(stderr, "cores: %d\n", CPU_COUNT(&cores));
    }
}
