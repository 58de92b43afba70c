/* Ranges that depend on data: found by the host's pass over the indices, or by the kernel. */
#include "dialect.h"

/* for (i = 0; i < n; i++) out[to[i]] = i; */
KERNEL(scatter, 0, (int n, ARRAY(int, to), ARRAY(int, out)) {
    if (ID(x, 0) < n) AT(out, AT(to, ID(x, 0))) = ID(x, 0);
})

static int launch_scatter(int n, const int *to, int *out) {
    BEGIN("scatter", n);
    DECLARE(to, KERNLIFT_IN, NULL, 0, n);
    DECLARE(out, KERNLIFT_UPDATE, "i4", 0, 0);
    for (int i = 0; i < n; i++) kernlift_record(&out_array, &out[to[i]], i, 1);
    if (kernlift_upload(&call)) LAUNCH(scatter, n, 1, 1, VALUE(n), PASS(int, to_array), PASS(int, out_array));
    return kernlift_finish(&call);
}

CASE(scattering) {
    enum { N = 100000 };
    int *to = counting(N, 1), *out = counting(N, 0);
    for (int i = 0; i < N; i++) to[i] = i * 7919 % N - N / 2;
    CHECK(launch_scatter(N, to, out + N / 2));
    for (int i = 0; i < N; i++) CHECK(out[to[i] + N / 2] == i);
    to[3] = to[9] = -17;
    CHECK(!launch_scatter(N, to, out + N / 2));
}

/* Whether two uses of one element are allowed. */
static int may_share(int first_iteration, int first_writes, int second_iteration, int second_writes) {
    int cells[12];
    BEGIN("share", 1);
    DECLARE(cells, KERNLIFT_UPDATE, "i4", 0, 0);
    kernlift_columns(&cells_array, 4);
    kernlift_record(&cells_array, &cells[6], first_iteration, first_writes);
    kernlift_record(&cells_array, (char *)&cells[6] + 2, second_iteration, second_writes);
    const int allowed = kernlift_ok(&call);
    kernlift_finish(&call);
    return allowed;
}

CASE(claims) {
    CHECK(!may_share(-1, 0, 0, 1) && !may_share(0, 1, 1, 0));
    CHECK(may_share(0, 0, 1, 0) && may_share(5, 1, 5, 1));
}

/* for (i = 0; i < n; i++) for (at = i; at >= 0; at = next[at]) steps[i]++;
 * A thread stops at its first miss, after reading the spare element. */
KERNEL(walk, 0, (int n, ARRAY(int, next), ARRAY(int, steps)) {
    if (ID(x, 0) >= n) return;
    for (long at = ID(x, 0); at >= 0; at = AT(next, at)) {
        AT(steps, ID(x, 0))++;
        if (at < next_first || at >= next_end) {
            const int miss = at - next_first < INT_MAX ? at - next_first : INT_MAX - 1;
            ATOMIC_MIN(&next_misses[0], miss + next_misses[4]);
            ATOMIC_MAX(&next_misses[1], miss);
            return;
        }
    }
})

static int launch_walk(int n, const int *next, int *steps) {
    BEGIN("walk", n);
    DECLARE(next, KERNLIFT_IN | KERNLIFT_CHECKED, NULL, 0, 0);
    DECLARE(steps, KERNLIFT_INOUT, "i4", 0, n);
    do {
        if (kernlift_upload(&call)) LAUNCH(walk, n, 1, 1, VALUE(n), PASS(int, next_array), PASS(int, steps_array));
    } while (kernlift_widen(&call));
    return kernlift_finish(&call);
}

/* Each of the first four elements starts a chain, with a stride of four, through `length` elements. */
static int *chains(int length) {
    int *next = counting(length, 1);
    for (int at = 0; at < length; at++) next[at] = at + 4 < length ? at + 4 : -1;
    return next;
}

CASE(widening) {
    int *steps = counting(4, 0);
    const int ran = launch_walk(4, chains(7), steps);
    for (int at = 0; at < 4; at++) CHECK(steps[at] == (!ran ? 0 : at < 3 ? 2 : 1));
}

CASE(widening_gives_up) {
    int *steps = counting(4, 0), *next = chains(12);
    CHECK(!launch_walk(4, chains(400), steps) && steps[0] == 0);
    CHECK(!launch_walk(4, next, next + 8));
    next[0] = INT_MAX;
    CHECK(!launch_walk(4, next, steps));
}
