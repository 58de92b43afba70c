/* Launchers that are a table and a call. */
#include "dialect.h"

#ifdef __cplusplus
static __global__ void scale(float a, const float *x, float *y, long long from, long long count) {
    const long long i = ID(x, 0);
    if (i < count) y[from + i] += a * x[2 * (from + i)];
}

static __global__ void reverse(int n, const int *x, int *y, long long from, long long count) {
    const long long i = ID(x, 0);
    if (i < count) y[n - 1 - (from + i)] = x[from + i];
}

static __global__ void number(int *grid, int *last, long long from, long long rows) {
    const long long row = ID(y, 1), column = ID(x, 0);
    if (row < rows && column < 40) grid[(from + row) * 40 + column] = (int)((from + row) * 100 + column);
    if (row < rows && from + row == 49 && column == 0) *last = 49;
}
#else
/* Neither of these may reach a kernel. */
#define TWICE broken
#define count broken
static const char *const source[] = {
    KERNLIFT_DEFINE(TWICE, 2),
    KERNLIFT_DEFINE_CALL(ELEMENT, (array, index), array[(index) - array##_first]),
    KERNLIFT_CPU_CODE(typedef long position;),
    KERNLIFT_GPU_CODE(typedef long position;),
    KERNLIFT_CODE(
        kernel void scale(float a, global const float *x, long x_first, global float *y, long y_first, long from, long count) {
            KERNLIFT_EACH(position, i, count, 0) ELEMENT(y, from + i) += a * ELEMENT(x, TWICE * (from + i));
        }

        kernel void reverse(int n, global const int *x, long x_first, global int *y, long y_first, long from, long count) {
            KERNLIFT_EACH(position, i, count, 0) ELEMENT(y, n - 1 - (from + i)) = ELEMENT(x, from + i);
        }

        kernel void number(global int *grid, long grid_first, global int *last, long from, long rows) {
            KERNLIFT_EACH(position, row, rows, 1) KERNLIFT_EACH(position, column, 40, 0) {
                ELEMENT(grid, (from + row) * 40 + column) = (from + row) * 100 + column;
                if (from + row == 49 && column == 0) *last = 49;
            }
        }),
    NULL
};
#undef count

#define NEEDS (KERNLIFT_BY_AXES | KERNLIFT_NEEDS_FLOAT | KERNLIFT_UNFUSED)
static cl_program built[KERNLIFT_MAX_CHOSEN];
static kernlift_program scale = KERNLIFT_PART_OF(built, "scale", source, NEEDS);
static kernlift_program reverse = KERNLIFT_PART_OF(built, "reverse", source, NEEDS);
static kernlift_program number = KERNLIFT_PART_OF(built, "number", source, NEEDS);
#endif

static int launch_scale(int n, float a, const float *x, float *y) {
    const kernlift_parameter parameters[] = {
        KERNLIFT_SCALAR(a),
        KERNLIFT_IN(x, 0, 2LL * n - 1, 2),
        KERNLIFT_INOUT(y, "f4", 0, n, 1),
        KERNLIFT_PART(n, 0),
    };
    return KERNLIFT_RUN("scale", scale, parameters, n, 1.0 * n, KERNLIFT_EXACT);
}

static int launch_reverse(kernlift_block *block, int n, const int *x, int *y) {
    const kernlift_parameter parameters[] = {
        KERNLIFT_SCALAR(n),
        KERNLIFT_IN(x, 0, n, 1),
        KERNLIFT_OUT(y, "i4", 0, n, -1),
        KERNLIFT_PART(n, 0),
    };
    return KERNLIFT_RUN_STEP(block, "reverse", reverse, parameters, n, 1.0 * n, KERNLIFT_INTEGRAL);
}

static int launch_number(int rows, int (*grid)[40], int *last) {
    kernlift_array last_array;
    BEGIN("number", rows);
    if (!KERNLIFT_REQUIRE(&call, (long long)rows * 40 <= 2000)) return kernlift_finish(&call);
    kernlift_declare(&call, &last_array, "last", last, sizeof *last, KERNLIFT_UPDATE, "i4");
    kernlift_cover(&last_array, 0, 1);
    const kernlift_parameter parameters[] = {
        KERNLIFT_ARRAY("grid", grid, sizeof(int), KERNLIFT_OUT, "i4", 0, rows * 40, 40),
        KERNLIFT_COLUMNS(40),
        KERNLIFT_DECLARED(last_array),
        KERNLIFT_PART(rows, 1),
    };
    KERNLIFT_LAUNCH(&call, number, parameters, KERNLIFT_BY_AXES, 40, rows, 1);
    return kernlift_finish(&call);
}

CASE(tables) {
    /* This factor squared, less its rounded square, is not 0 if the operations are fused. */
    const float factor = 1 + 1.0f / 8192, square = factor * factor;
    float *x = (float *)malloc(1999 * sizeof *x), *y = (float *)malloc(1000 * sizeof *y);
    int *forward = counting(1000, 1), *backward = counting(1000, 0), *grid = counting(2000, 0), last = 0;
    kernlift_block block;
    for (int at = 0; at < 1999; at++) x[at] = at % 2 ? 7 : factor;
    for (int at = 0; at < 1000; at++) y[at] = -square;
    CHECK(launch_scale(1000, factor, x, y));
    for (int at = 0; at < 1000; at++) CHECK(y[at] == 0);

    CHECK(kernlift_open(&block, "steps", 1e9));
    CHECK(launch_reverse(&block, 1000, forward, backward));
    kernlift_close(&block);
    for (int at = 0; at < 1000; at++) CHECK(backward[at] == 999 - at);

    CHECK(launch_number(50, (int (*)[40])grid, &last) && last == 49);
    for (int at = 0; at < 2000; at++) CHECK(grid[at] == at / 40 * 100 + at % 40);
}

CASE(declined_tables) {
    float *x = (float *)calloc(20, sizeof *x);
    const int a = 1;
    const kernlift_parameter too_few[] = {KERNLIFT_SCALAR(a), KERNLIFT_IN(x, 0, 20, 0), KERNLIFT_SCALAR(a)};
    CHECK(!launch_scale(0, 1, x, x));
    CHECK(!launch_scale(10, 1, x, x));
    CHECK(!launch_number(51, NULL, NULL));
    CHECK(!KERNLIFT_RUN("scale", scale, too_few, 1, 1, KERNLIFT_EXACT));
}
