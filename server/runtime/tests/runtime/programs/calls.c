/* A launcher with every kind of result, used in the ways that programs call one. */
#include <fenv.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dialect.h"

/* for (i = 0; i < n; i++) { copy[i] = in[i]; total[i] += in[i]; if (i % 2) odd[i] /= in[i]; } */
KERNEL(blend, KERNLIFT_NEEDS_DOUBLE | KERNLIFT_NEEDS_FLOAT | KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION,
       (int n, ARRAY(int, in), ARRAY(int, copy), ARRAY(int, total), ARRAY(int, odd)) {
    long i = ID(x, 0);
    if (i >= n) return;
    AT(copy, i) = AT(in, i);
    AT(total, i) += AT(in, i);
    if (i % 2) AT(odd, i) /= AT(in, i);
})

static int launch_blend(int n, const int *in, int *copy, int *total, int *odd, int *i) {
    BEGIN("blend", n);
    if (!CAN_RUN(blend)) return kernlift_finish(&call);
    kernlift_may_roll_back(&call);
    if (!kernlift_require(&call, n != 13, "n != 13")) return kernlift_finish(&call);
    DECLARE(in, KERNLIFT_IN, NULL, 0, n);
    DECLARE(copy, KERNLIFT_OUT, "i4", 0, n);
    DECLARE(total, KERNLIFT_INOUT, "i4", 0, n);
    DECLARE(odd, KERNLIFT_UPDATE, "i4", 0, n);
    DECLARE(i, KERNLIFT_WATCH_WRITTEN, NULL, 0, 1);
    if (kernlift_upload(&call))
        LAUNCH(blend, n, 1, 1, VALUE(n), PASS(int, in_array), PASS(int, copy_array), PASS(int, total_array),
               PASS(int, odd_array));
    if (kernlift_download(&call)) {
        kernlift_result(&call, "i", i, &n, sizeof n, "i4");
        kernlift_require(&call, n != 17, "n != 17");
    }
    return kernlift_finish(&call);
}

/* Returns whether the device did the work. If not, everything but the pure output is untouched. */
static int run_blend(int n) {
    int *in = counting(n, 2), *copy = counting(n, 0), *total = counting(n, 3), *odd = counting(n, 10), i = -1;
    errno = EDOM;
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_DIVBYZERO);
    const int ran = launch_blend(n, in, copy, total, odd, &i);
    CHECK(errno == EDOM && fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
    CHECK(i == (ran ? n : -1));
    for (int at = 0; at < n; at++) {
        CHECK(in[at] == 2 * at);
        CHECK(!ran || copy[at] == 2 * at);
        CHECK(total[at] == (ran ? 5 : 3) * at);
        CHECK(odd[at] == (ran && at % 2 ? 5 : 10 * at));
    }
    free(in), free(copy), free(total), free(odd);
    return ran;
}

CASE(once) { run_blend(1000); }

CASE(twice) { run_blend(1000), run_blend(300); }

KERNEL(idle, 0, (int n) { (void)n; })

CASE(much_work) {
    const int n = 1;
    kernlift_call call;
    CHECK(kernlift_begin(&call, "idle", 1, 2000 * KERNLIFT_MIN_WORK, KERNLIFT_EXACT));
    if (kernlift_upload(&call)) LAUNCH(idle, n, 1, 1, VALUE(n));
    CHECK(kernlift_finish(&call));
}

CASE(failed_checks) { CHECK(!run_blend(13) && !run_blend(17) && !run_blend(0)); }

CASE(overlaps) {
    int *a = counting(40, 1), *b = counting(10, 1), i;
    CHECK(!launch_blend(10, a, a + 9, a + 20, a + 30, &i));
    CHECK(!launch_blend(10, b, a, a + 10, a + 19, &i));
    CHECK(!launch_blend(10, b, a, a + 10, a + 20, b + 9));
    CHECK(!launch_blend(10, NULL, a, a + 10, a + 20, &i));
    for (int at = 0; at < 40; at++) CHECK(a[at] == at);
    CHECK(launch_blend(10, b, a, a + 10, a + 20, a + 30));
}

CASE(rounding_upward) {
    fesetround(FE_UPWARD);
    CHECK(!run_blend(10));
}

KERNEL(halve, KERNLIFT_NEEDS_FLOAT | KERNLIFT_FAST_MATH, (int n, ARRAY(int, a), ARRAY(int, b), ARRAY(int, out)) {
    if (ID(x, 0) < n) AT(out, ID(x, 0)) = (AT(a, ID(x, 0)) + AT(b, ID(x, 0))) / 2;
})

static int launch_halve(int n, const int *a, int a_count, const int *b, int *out) {
    BEGIN("halve", n);
    DECLARE(a, KERNLIFT_IN, NULL, 0, a_count);
    DECLARE(b, KERNLIFT_IN, NULL, 0, n);
    DECLARE(out, KERNLIFT_OUT, "i4", 0, n);
    if (kernlift_upload(&call)) LAUNCH(halve, n, 1, 1, VALUE(n), PASS(int, a_array), PASS(int, b_array), PASS(int, out_array));
    return kernlift_finish(&call);
}

CASE(shared_inputs) {
    int *in = counting(20, 2), *out = counting(10, 0);
    CHECK(launch_halve(10, in, 10, in, out) && out[9] == 18);
    CHECK(launch_halve(10, in, 20, in + 4, out) && out[9] == 22);
    CHECK(launch_halve(10, in, 10, in + 6, out) && out[9] == 24);
}

static void *blend_cancelled(void *ran) {
    pthread_cancel(pthread_self());
    *(int *)ran = run_blend(10);
    pthread_testcancel();
    return NULL;
}

CASE(cancelled) {
    pthread_t worker;
    void *result;
    int ran = 0;
    CHECK(pthread_create(&worker, NULL, blend_cancelled, &ran) == 0 && pthread_join(worker, &result) == 0);
    CHECK(ran && result == PTHREAD_CANCELED && run_blend(10));
}

static void *blend_often(void *number) {
    for (int round = 0; round < 20; round++) CHECK(run_blend(100 + 50 * (int)(intptr_t)number + round));
    return NULL;
}

CASE(threads) {
    pthread_t workers[4];
    for (intptr_t at = 0; at < 4; at++) CHECK(pthread_create(&workers[at], NULL, blend_often, (void *)at) == 0);
    for (int at = 0; at < 4; at++) pthread_join(workers[at], NULL);
}

CASE(forking) {
    int status = -1;
    CHECK(run_blend(10));
    if (fork() == 0) _exit(run_blend(10));
    wait(&status);
    CHECK(status == 0 && run_blend(10));
}

static void note_signal(int number) {
    printf("%s\n", number == SIGFPE ? "SIGFPE" : "SIGUSR1");
    if (number == SIGFPE) exit(0);
}

CASE(signals) {
    int *zeros = counting(10, 0), *out = counting(30, 1), i;
    signal(SIGFPE, note_signal);
    signal(SIGUSR1, note_signal);
    CHECK(launch_blend(10, zeros, out, out + 10, out + 20, &i));
    printf("the kernel divided by zero\n");
    raise(SIGUSR1);
    raise(SIGFPE);
    CHECK(!"reached");
}
