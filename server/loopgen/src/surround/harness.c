#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

unsigned shared_bins[8], shared_lanes[2 * MOST_MARKS];

static __thread unsigned long long digest;
static __thread int number;
static unsigned long long digests[2];
static pthread_barrier_t barrier;
static void (*current)(void);

int thread_number(void) { return number; }

long datum(long at, long factor, long shift, long modulus) { return ((at * factor + shift) % modulus + modulus) % modulus; }

/* The address of element 0 of an array that has only the elements from first up to end. */
void *reserve(size_t size, long first, long end) { return (void *)((uintptr_t)calloc(end - first, size) - size * first); }

void absorb(long long value) { digest = digest * 1000003 + (unsigned long long)value; }

void absorb_marks(const unsigned *marks) {
    for (int at = 0; at < MOST_MARKS; at++) absorb(marks[at]);
}

void report(const char *name) {
    (void)name;
    digests[number] = digest;
}

/* Both threads start each round together. */
static void *run_rounds(void *given) {
    number = (int)(intptr_t)given;
    for (int round = 0; round < 8; round++) {
        pthread_barrier_wait(&barrier);
        current();
    }
    return NULL;
}

static void run_threads(void (*run)(void)) {
    pthread_t second;
    current = run;
    if (pthread_barrier_init(&barrier, NULL, 2) || pthread_create(&second, NULL, run_rounds, (void *)1)) abort();
    run_rounds(NULL);
    pthread_join(second, NULL);
}

/* Prints the case's name, and then its digests or how it ended. On stderr, a line with its name comes first. */
static void run_case(const char *name, void (*run)(void), int threads) {
    int status = -1;
    fprintf(stderr, "case %s\n", name);
    if (fork() == 0) {
        alarm(300);
        threads == 1 ? run() : run_threads(run);
        for (int at = 0; at < 8; at++) absorb(shared_bins[at]);
        absorb_marks(shared_lanes);
        absorb_marks(shared_lanes + MOST_MARKS);
        printf("%s %llu %llu\n", name, digest, digests[1]);
        exit(0);
    }
    wait(&status);
    if (status != 0) printf("%s ended with status %d\n", name, status);
    fflush(stdout);
}
