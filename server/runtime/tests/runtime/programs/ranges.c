/* Ranges, launch shapes, scratch copies and partial results. */
#include "dialect.h"

CASE(arithmetic) {
    long long low = -2, high = 2, order[5];
    kernlift_call call;
    int values[4];
    CHECK(kernlift_floor_div(-7, 2) == -4 && kernlift_floor_div(7, 2) == 3 && kernlift_floor_div(-8, 2) == -4);
    for (int at = 0; low <= high; at++) order[at] = kernlift_outside_in(&low, &high);
    CHECK(order[0] == -2 && order[1] == 2 && order[2] == -1 && order[3] == 1 && order[4] == 0);

    CHECK(kernlift_begin(&call, "arithmetic", 1, 1, KERNLIFT_EXACT));
    DECLARE(values, KERNLIFT_IN, NULL, 9, 3);
    CHECK(values_array.first == 0 && values_array.end == 0);
    kernlift_cover(&values_array, 5, 8);
    CHECK(kernlift_covers(&values_array, 5, 8) && kernlift_covers(&values_array, 20, 20));
    CHECK(!kernlift_covers(&values_array, 4, 8) && !kernlift_covers(&values_array, 5, 9));
    CHECK(kernlift_touch(&values_array, (char *)values + 6) == (char *)values + 6 && values_array.first == 1);
    kernlift_clip(&values_array, 3, 100);
    CHECK(values_array.first == 3 && values_array.end == 8);
    kernlift_clip(&values_array, 8, 100);
    CHECK(values_array.first == 0 && values_array.end == 0);
    kernlift_cover(&values_array, LLONG_MIN, LLONG_MAX);
    CHECK(!kernlift_upload(&call) && !kernlift_finish(&call));
}

/* for (i = -n; i < 0; i++) out[i] = in[2 * n + i] + (optional != NULL) + 2 * (unused != NULL); */
KERNEL(shift, 0, (int n, ARRAY(int, in), ARRAY(unsigned char, out), ARRAY(int, optional), ARRAY(int, unused)) {
    long i = ID(x, 0) - n;
    if (i < 0) AT(out, i) = AT(in, 2 * n + i) + (optional != 0) + 2 * (unused != 0);
})

static int launch_shift(int n, const int *in, unsigned char *out, const int *optional, const int *unused) {
    BEGIN("shift", n);
    DECLARE(in, KERNLIFT_IN, NULL, n, 2 * n);
    DECLARE(out, KERNLIFT_OUT, "u1", -n, 0);
    DECLARE(optional, KERNLIFT_IN, NULL, 0, 0);
    DECLARE(unused, KERNLIFT_IN, NULL, 0, 0);
    if (kernlift_upload(&call))
        LAUNCH(shift, n, 1, 1, VALUE(n), PASS(int, in_array), PASS(unsigned char, out_array),
               PASS(int, optional_array), PASS(int, unused_array));
    return kernlift_finish(&call);
}

CASE(offset_ranges) {
    int *in = counting(7, 3);
    unsigned char *out = (unsigned char *)malloc(7);
    CHECK(launch_shift(7, in - 7, out + 7, NULL, in));
    for (int at = 0; at < 7; at++) CHECK(out[at] == 3 * at + 2);
}

/* Adds 1 to each cell of a box. */
KERNEL(visit, 0, (int width, int height, int depth, ARRAY(int, cells)) {
    for (long z = ID(z, 2); z < depth; z += STRIDE(z, 2))
        for (long y = ID(y, 1); y < height; y += STRIDE(y, 1))
            if (ID(x, 0) < width) AT(cells, (z * height + y) * width + ID(x, 0))++;
})

static int launch_visit(long long threads, int width, int height, int depth, int *cells) {
    BEGIN("visit", 1);
    DECLARE(cells, KERNLIFT_INOUT, "i4", 0, width * height * depth);
    if (kernlift_upload(&call))
        LAUNCH(visit, threads, height, depth, VALUE(width), VALUE(height), VALUE(depth), PASS(int, cells_array));
    return kernlift_finish(&call);
}

CASE(shapes) {
    static const int boxes[][3] = {{1, 1, 1}, {600, 3, 1}, {9, 270000, 1}, {3, 100, 2}, {1, 1, 300}, {20, 2, 5}};
    for (size_t at = 0; at < sizeof boxes / sizeof *boxes; at++) {
        const int *box = boxes[at], count = box[0] * box[1] * box[2];
        int *cells = counting(count, 0);
        CHECK(launch_visit(box[0], box[0], box[1], box[2], cells));
        for (int cell = 0; cell < count; cell++) CHECK(cells[cell] == 1);
    }
}

CASE(impossible_shapes) {
    int cell = 0;
    CHECK(!launch_visit(LLONG_MAX, 1, 1, 1, &cell) && !launch_visit(0, 1, 1, 1, &cell) && cell == 0);
}

/* for (i = 0; i < n; i++) { scratch[0] = i; scratch[2] = 2 * i; sum += scratch[0] + scratch[2]; } */
KERNEL(total, 0, (int n, ARRAY(int, scratch), ARRAY(long, parts)) {
    SHARED long sums[KERNLIFT_GROUP];
    long i = ID(x, 0), own = i % KERNLIFT_GROUP;
    sums[own] = 0;
    if (i < n) {
        AT(scratch, 3 * i) = i;
        AT(scratch, 3 * i + 2) = 2 * i;
        sums[own] = AT(scratch, 3 * i) + AT(scratch, 3 * i + 2);
    }
    for (int reach = KERNLIFT_GROUP / 2; reach > 0; reach /= 2) {
        BARRIER;
        if (own < reach) sums[own] += sums[own + reach];
    }
    if (own == 0) AT(parts, i / KERNLIFT_GROUP) = sums[0];
})

static int launch_total(int n, long long copies, int *scratch, long sums[20]) {
    kernlift_array parts;
    BEGIN("total", n);
    DECLARE(scratch, KERNLIFT_UPDATE, "i4", 0, 3);
    kernlift_replicate(&scratch_array, copies);
    kernlift_declare_partials(&call, &parts, sizeof(long), KERNLIFT_BY_RUNS, n);
    if (kernlift_upload(&call)) LAUNCH(total, n, 1, 1, VALUE(n), PASS(int, scratch_array), PASS(long, parts));
    if (kernlift_download(&call)) {
        long sum = 0;
        for (long long at = 0; at < parts.end; at++) sum += ((const long *)kernlift_results(&parts))[at];
        for (int at = 0; at < 20; at++, sum++) kernlift_result(&call, "sum", &sums[at], &sum, sizeof sum, "i8");
    }
    return kernlift_finish(&call);
}

CASE(reduction) {
    int *scratch = counting(3, 77);
    long sums[20];
    if (!launch_total(1000, 1000, scratch, sums)) return;
    CHECK(scratch[0] == 999 && scratch[1] == 77 && scratch[2] == 1998);
    for (int at = 0; at < 20; at++) CHECK(sums[at] == 3 * 499500 + at);
}

CASE(too_large) {
    long sums[20];
    CHECK(!launch_total(10, 1LL << 44, counting(3, 1), sums) && !launch_total(10, LLONG_MAX, counting(3, 1), sums));
}

/* The kernel fills the even bytes, while the host stands for a thread that fills the odd ones. */
KERNEL(mark, 0, (int n, ARRAY(unsigned char, bytes)) {
    if (ID(x, 0) < n) AT(bytes, 2 * ID(x, 0)) = 1;
})

CASE(gaps_survive) {
    unsigned char bytes[10] = {0};
    const int n = 5;
    kernlift_call call;
    CHECK(kernlift_begin(&call, "mark", n, n, KERNLIFT_EXACT));
    DECLARE(bytes, KERNLIFT_UPDATE, "u1", 0, 10);
    if (kernlift_upload(&call)) LAUNCH(mark, n, 1, 1, VALUE(n), PASS(unsigned char, bytes_array));
    for (int at = 1; at < 10; at += 2) bytes[at] = 2;
    CHECK(kernlift_finish(&call));
    for (int at = 0; at < 10; at++) CHECK(bytes[at] == 1 + at % 2);
}

#ifndef __cplusplus
KERNEL(broken, 0, (int n) { undeclared = n; })

static int launch_broken(int n) {
    BEGIN("broken", n);
    if (kernlift_upload(&call)) LAUNCH(broken, n, 1, 1, VALUE(n));
    return kernlift_finish(&call);
}

CASE(broken_kernel) { CHECK(!launch_broken(1) && !launch_broken(2)); }
#endif
