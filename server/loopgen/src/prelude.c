#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned long long digest;

void absorb(long long value) { digest = digest * 1000003 + (unsigned long long)value; }

static inline long datum(long at, long factor, long shift, long modulus) {
    return ((at * factor + shift) % modulus + modulus) % modulus;
}

/* The address of element 0 of an array that has only the elements from first up to end. A sanitizer
 * then catches a copy that starts too early, as well as one that ends too late. */
static inline void *reserve(size_t size, long first, long end) {
    return (void *)((uintptr_t)calloc(end - first, size) - size * first);
}

static void report(const char *name) {
    printf("%s %llu\n", name, digest);
    fflush(stdout);
    digest = 0;
}

/* Reads and changes an array where no block can see it. */
void stir(unsigned *values, int count) {
    absorb(values[count / 3]);
    values[count / 2]++;
}

/* The data of the block that is running. */
static struct {
    const char *name;
    unsigned *all, *rows[2][13];
    int *pick, count, width;
} state;

static void report_block(void) {
    if (!state.name) return;
    for (int at = 0; at < state.count; at++) absorb(state.all[at]);
    for (int at = 0; at < state.width * state.width; at++) {
        absorb(state.pick[at]);
        for (int table = 0; table < 2; table++) absorb(state.rows[table][at / state.width][at % state.width]);
    }
    report(state.name);
    state.name = NULL;
}

/* The test devices would take what the block holds for a leak. */
static void report_exit(void) {
    if (state.name) setenv("TESTKIT_ENDS_IN_BLOCK", "1", 1);
    report_block();
}

static void report_abortion(int number) {
    report_block();
    _Exit(128 + number);
}

/* Where the rows of a block's first table lie. */
enum layout { APART, IN_ONE_PIECE, WITHIN_AN_ARRAY };

typedef void block_function(unsigned *, unsigned *, unsigned *, unsigned *, unsigned **, unsigned **, int *, int, int);

/* Calls a block twice, on four squares of which the last two overlap by so many elements, and on two tables of rows. */
void run_block(const char *name, block_function *block, long seed, int width, int overlap, enum layout layout) {
    const int size = width * width;
    unsigned *all = reserve(sizeof *all, 0, 4 * size - overlap), **tables[2];
    unsigned *piece = layout == IN_ONE_PIECE ? reserve(sizeof *all, 0, size) : all + size;
    state.name = name, state.all = all, state.count = 4 * size - overlap, state.width = width;
    state.pick = reserve(sizeof *state.pick, 0, size);
    for (int at = 0; at < state.count; at++) all[at] = datum(at, 37, seed, 1009);
    for (int at = 0; at < size; at++) state.pick[at] = width + datum(at, 5, 1, width);
    for (int table = 0; table < 2; table++) {
        tables[table] = reserve(sizeof *tables[table], 0, width);
        for (int i = 0; i < width; i++) {
            unsigned *row = table == 1 || layout == APART ? reserve(sizeof *row, 0, width) : piece + (i + 3) % width * width;
            for (int j = 0; j < width; j++) row[j] = datum(i * width + j, 41 + table, seed, 1009);
            state.rows[table][i] = tables[table][i] = row;
        }
    }
    atexit(report_exit);
    signal(SIGABRT, report_abortion);
    for (int call = 0; call < 2; call++)
        block(all, all + size, all + 2 * size, all + 3 * size - overlap, tables[0], tables[1], state.pick, width, size);
    report_block();
}

typedef void passes(int n, int m, int *a, const int *table, int *own, int *list, int *sums, double *reals, int *work);

/* With `overlap`, the input lies in one of the arrays that the loop writes. */
static inline void run_passes(const char *name, passes *loop, long seed, int n, int m, int overlap) {
    const int lengths[] = {n, 1000, 8 * n, 8 * n, n + 1, n > 16 ? n : 16};
    double *reals = (double *)calloc(n, sizeof *reals);
    int *arrays[6], *inputs[5];
    for (int which = 0; which < 6; which++) {
        arrays[which] = (int *)malloc(lengths[which] * sizeof(int));
        for (long at = 0; at < lengths[which]; at++) arrays[which][at] = (int)(datum(at * at + seed, 7919, which, 100003) % 1000);
    }
    inputs[0] = arrays[0], inputs[1] = arrays[2] + n, inputs[2] = arrays[3], inputs[3] = arrays[3] + n / 2, inputs[4] = arrays[5];
    loop(n, m, inputs[overlap], arrays[1], arrays[2], arrays[3], arrays[4], reals, arrays[5]);
    for (int which = 0; which < 6; which++) {
        for (int at = 0; at < lengths[which]; at++) absorb(arrays[which][at]);
        free(arrays[which]);
    }
    for (int at = 0; at < n; at++) absorb((long long)(8 * reals[at]));
    free(reals);
    report(name);
}
