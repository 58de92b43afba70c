/* What both test devices share. With TESTKIT_FAIL_CALL=K, the K-th device call that can fail does.
 * A program that ends while it holds device memory fails. */
#ifndef TESTKIT_FAULTS_H
#define TESTKIT_FAULTS_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long calls_made, buffers_held;

static int fails(const char *function) {
    const char *chosen = getenv("TESTKIT_FAIL_CALL");
    if (!chosen || __atomic_add_fetch(&calls_made, 1, __ATOMIC_RELAXED) != atol(chosen)) return 0;
    fprintf(stderr, "testkit: failing %s\n", function);
    return 1;
}

static void count_buffers(long change) { __atomic_add_fetch(&buffers_held, change, __ATOMIC_RELAXED); }

/* A program that ends in the middle of a block says so, by setting that variable. */
__attribute__((destructor)) static void report_leaks(void) {
    if (buffers_held == 0 || getenv("TESTKIT_ENDS_IN_BLOCK")) return;
    fprintf(stderr, "testkit: %ld device buffers were not freed\n", buffers_held);
    _exit(70);
}

#endif
