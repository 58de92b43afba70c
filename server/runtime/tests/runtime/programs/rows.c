/* Rows behind pointers. */
#include "dialect.h"

typedef struct {
    int *cells;
    long length;
} Row;

/* for (i = 0; i < n; i++) {
 *     for (j = 0; j < to[i].length; j++) to[i].cells[j] += from[i][0][j + 1];
 *     to[i].length = -1;
 * } */
KERNEL(add, 0, (int n, ARRAY(long, to), ARRAY(int, cells), ARRAY(long, from), ARRAY(long, middle), ARRAY(int, values)) {
    long i = ID(x, 0);
    if (i >= n) return;
    for (long j = 0; j < to[2 * i + 1]; j++) cells[to[2 * i] + j] += values[middle[from[i]] + j + 1];
    to[2 * i + 1] = -1;
})

static int launch_add(int n, Row *to, int ***from) {
    kernlift_array cells, middle, values;
    BEGIN("add", n);
    DECLARE(to, KERNLIFT_UPDATE, "length:i8@8", 0, n);
    DECLARE(from, KERNLIFT_IN, NULL, 0, n);
    kernlift_declare_rows(&call, &cells, "to[].cells", &to_array, sizeof(int), KERNLIFT_UPDATE, "i4");
    kernlift_declare_rows(&call, &middle, "from[]", &from_array, sizeof(int *), KERNLIFT_IN, NULL);
    kernlift_declare_rows(&call, &values, "from[][]", &middle, sizeof(int), KERNLIFT_IN, NULL);
    for (int i = 0; i < n; i++) {
        kernlift_cover_row(&cells, &to[i].cells, 0, to[i].length);
        for (int j = 0; j < to[i].length; j++) {
            int **slot = (int **)kernlift_touch_row(&middle, &from[i], &from[i][0]);
            kernlift_touch_row(&values, slot, &(*slot)[j + 1]);
        }
    }
    if (kernlift_upload(&call))
        LAUNCH(add, n, 1, 1, VALUE(n), PASS(long, to_array), PASS(int, cells), PASS(long, from_array),
               PASS(long, middle), PASS(int, values));
    return kernlift_finish(&call);
}

/* Row i has i % 4 cells, or is a null pointer. Odd rows read overlapping parts of one array. */
static void run_add(int n) {
    Row *to = (Row *)malloc(n * sizeof *to);
    int ***from = (int ***)malloc(n * sizeof *from), **kept = (int **)malloc(n * sizeof *kept);
    int *shared = counting(20, 1);
    for (int i = n - 1; i >= 0; i--) {
        to[i].length = i % 4;
        to[i].cells = kept[i] = i % 4 ? counting(i % 4, 100) : NULL;
        from[i] = (int **)malloc(sizeof **from);
        from[i][0] = i % 2 ? shared + i % 7 : counting(i % 4 + 1, 5);
    }
    const int ran = launch_add(n, to, from);
    for (int i = 0; i < n; i++) {
        CHECK(to[i].cells == kept[i] && to[i].length == (ran ? -1 : i % 4));
        for (int j = 0; j < i % 4; j++) CHECK(to[i].cells[j] == 100 * j + (ran ? from[i][0][j + 1] : 0));
    }
}

CASE(few_rows) { run_add(30); }

CASE(many_rows) { run_add(100000); }

CASE(overlapping_rows) {
    int *block = counting(20, 1), *source = counting(20, 1), *crooked = (int *)((char *)source + 2);
    int **from[2] = {&source, &source};
    Row to[2] = {{block, 5}, {block + 4, 5}};
    CHECK(!launch_add(2, to, from));
    to[1].cells = source + 3;
    CHECK(!launch_add(2, to, from));
    to[1].cells = NULL;
    CHECK(!launch_add(2, to, from));
    to[1].cells = block + 5;
    from[1] = &crooked;
    CHECK(!launch_add(2, to, from));
    from[1] = &source;
    CHECK(launch_add(2, to, from) && block[4] == 9 && block[5] == 6 && block[10] == 10);
}

CASE(claimed_rows) {
    Row table[3] = {{counting(9, 1), 9}, {counting(9, 1), 9}, {counting(9, 1), 9}};
    kernlift_array cells;
    kernlift_call call;
    CHECK(kernlift_begin(&call, "claim", 1, 1, KERNLIFT_EXACT));
    DECLARE(table, KERNLIFT_IN, NULL, 0, 3);
    kernlift_declare_rows(&call, &cells, "table[].cells", &table_array, sizeof(int), KERNLIFT_UPDATE, "i4");
    for (int i = 0; i < 3; i++) kernlift_record_row(&cells, &table[i].cells, &table[i].cells[7], i, 1);
    CHECK(kernlift_ok(&call));
    kernlift_record_row(&cells, &table[2].cells, &table[2].cells[7], 5, 0);
    CHECK(!kernlift_finish(&call));
}
