/* Inputs, digests and timing for the programs of scripts/bench-kernels.
 * A program's arguments are its size and the number of calls to make. */
#ifndef BENCH_H
#define BENCH_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The function that is timed. It is not inlined, and one from tuned/ takes its place when linked. */
#define MEASURED __attribute__((weak))

/* In a CUDA build, the time spent in kernels since it was last asked. */
double kernel_seconds(void) __attribute__((weak));

static inline int argument(int argc, char **argv, int at) {
    if (argc != 3 || atoi(argv[at]) < 1) {
        fprintf(stderr, "usage: %s SIZE CALLS\n", argv[0]);
        exit(2);
    }
    return atoi(argv[at]);
}

/* For a loop that OpenMP has to cut up by hand. */
enum { PARTS = 64 };
static inline int part_start(int n, int part) { return (int)((long)n * part / PARTS); }

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Many calls are not timed one by one, which would take longer than a small one does. */
#define TIME(calls, call)                                                                           \
    for (int left = (calls), is_timed = left <= 16; left > 0; left--) {                             \
        const double started = is_timed ? seconds() : 0;                                            \
        call;                                                                                       \
        if (!is_timed) continue;                                                                    \
        const double taken = seconds() - started;                                                   \
        fprintf(stderr, "seconds %.9f %.9f\n", taken, kernel_seconds ? kernel_seconds() : 0.0);     \
    }

static inline unsigned next_random(void) {
    static unsigned state = 2463534242u;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

/* Aligned, or else a build's time would hang on what it happens to have allocated before. */
static inline void *zeroed(size_t count, size_t size) {
    void *memory = aligned_alloc(64, (count * size + 63) / 64 * 64);
    if (!memory) {
        perror("aligned_alloc");
        exit(1);
    }
    return memset(memory, 0, count * size);
}

/* Numbers in (0, 1]. */
static inline float *random_floats(size_t count) {
    float *values = zeroed(count, sizeof *values);
    for (size_t at = 0; at < count; at++) values[at] = (float)(next_random() % 4096 + 1) / 4096;
    return values;
}

static inline double *random_doubles(size_t count) {
    double *values = zeroed(count, sizeof *values);
    for (size_t at = 0; at < count; at++) values[at] = (next_random() % 99991 + 1) / 99991.0;
    return values;
}

/* Prints a digest that changes with any bit. */
static inline void show(const void *memory, size_t size) {
    unsigned long long digest = 0;
    for (size_t at = 0; at < size; at++) digest += ((const unsigned char *)memory)[at] * (at * 0x9e3779b1u | 1);
    printf("%llx\n", digest);
}

#endif
