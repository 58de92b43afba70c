/* Launchers with so much work that a display's watchdog might end their kernels. */
#include "dialect.h"

KERNEL(add_one, 0, (int from, int count, ARRAY(int, values)) {
    long i = ID(x, 0);
    if (i < count) AT(values, from + i) += 1;
})

static int launch_add_one(kernlift_block *block, int n, int *values, double work, int can_split) {
    kernlift_call call;
    long long first = 0, last = n - 1;
    if (!kernlift_begin_in(__func__, &call, block, "add_one", n, work, KERNLIFT_EXACT)) return 0;
    DECLARE(values, KERNLIFT_INOUT, "i4", 0, n);
    while (!can_split || kernlift_next_part(&call, n, &first, &last)) {
        const int from = (int)first, count = (int)(last - first + 1);
        kernlift_narrow(&values_array, first, last + 1);
        if (kernlift_upload(&call)) LAUNCH(add_one, count, 1, 1, VALUE(from), VALUE(count), PASS(int, values_array));
        if (!can_split) break;
    }
    return kernlift_finish(&call);
}

static void add_one_to(kernlift_block *block, int n, int *values, double work, int can_split) {
    if (launch_add_one(block, n, values, work, can_split)) return;
    for (int at = 0; at < n; at++) values[at]++;
}

/* A block with a short step, a long one and another short one. */
static void run_steps(int can_split) {
    int *values = counting(4096, 1);
    kernlift_block block;
    CHECK(kernlift_open(&block, "steps", 1e11));
    add_one_to(&block, 100, values, 1e6, can_split);
    add_one_to(&block, 4096, values, 1e11, can_split);
    add_one_to(&block, 100, values, 1e6, can_split);
    kernlift_close(&block);
    for (int at = 0; at < 4096; at++) CHECK(values[at] == at + (at < 100 ? 3 : 1));
    free(values);
}

CASE(long_step) { run_steps(1); }

CASE(long_indivisible_step) { run_steps(0); }

CASE(five_calls) {
    int *values = counting(2000, 0);
    for (int round = 0; round < 5; round++) add_one_to(NULL, 2000, values, 1e6, 1);
    for (int at = 0; at < 2000; at++) CHECK(values[at] == 5);
    free(values);
}
