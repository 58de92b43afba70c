/* kernlift runtime: a launch that a table describes, with a row for each argument of the kernel.
 *
 *   KERNLIFT_SCALAR(lvalue)      a value, whose type is that of the kernel's parameter
 *   KERNLIFT_IN(x, first, end, stride), and KERNLIFT_OUT, _INOUT or _UPDATE(x, layout, first, end, stride)
 *                                the elements [first, end) of an array. Each iteration uses those that lie `stride`
 *                                further than the last one's; with 0, any may use all. OpenCL gets a buffer and its origin.
 *   KERNLIFT_COLUMNS(count)      no argument, but an inner dimension of the array before it
 *   KERNLIFT_EXTENT              two arguments, the first and the end of what the device has of that array
 *   KERNLIFT_DECLARED(array)     the buffer of an array that the launcher has declared itself
 *   KERNLIFT_PART(count, axis)   two arguments, the first iteration and the number of them, so that the `count`
 *                                iterations along an axis may be launched in parts */
#ifndef KERNLIFT_TABLE_H
#define KERNLIFT_TABLE_H

#include "launcher.h"

enum { KERNLIFT_IS_SCALAR, KERNLIFT_IS_ARRAY, KERNLIFT_IS_COLUMNS, KERNLIFT_IS_DECLARED, KERNLIFT_IS_PART, KERNLIFT_IS_EXTENT };

typedef struct {
    int kind;
    int direction; /* or a part's axis */
    const volatile void *address;
    size_t size;
    const char *name, *layout;
    long long first, end, stride; /* a count is an `end` */
} kernlift_parameter;

#define KERNLIFT_SCALAR(lvalue) {KERNLIFT_IS_SCALAR, 0, &(lvalue), sizeof(lvalue), NULL, NULL, 0, 0, 0}
#define KERNLIFT_ARRAY(name, base, element_size, direction, layout, first, end, stride) \
    {KERNLIFT_IS_ARRAY, direction, base, element_size, name, layout, (long long)(first), (long long)(end), (long long)(stride)}
#define KERNLIFT_IN(array, ...) KERNLIFT_ARRAY_OF(#array, array, KERNLIFT_IN, NULL, __VA_ARGS__)
#define KERNLIFT_OUT(array, ...) KERNLIFT_ARRAY_OF(#array, array, KERNLIFT_OUT, __VA_ARGS__)
#define KERNLIFT_INOUT(array, ...) KERNLIFT_ARRAY_OF(#array, array, KERNLIFT_INOUT, __VA_ARGS__)
#define KERNLIFT_UPDATE(array, ...) KERNLIFT_ARRAY_OF(#array, array, KERNLIFT_UPDATE, __VA_ARGS__)
#define KERNLIFT_ARRAY_OF(name, array, ...) KERNLIFT_ARRAY(name, array, sizeof *(array), __VA_ARGS__)
#define KERNLIFT_COLUMNS(count) {KERNLIFT_IS_COLUMNS, 0, NULL, 0, NULL, NULL, 0, (long long)(count), 0}
#define KERNLIFT_EXTENT {KERNLIFT_IS_EXTENT, 0, NULL, 0, NULL, NULL, 0, 0, 0}
#define KERNLIFT_DECLARED(array) {KERNLIFT_IS_DECLARED, 0, &(array), 0, NULL, NULL, 0, 0, 0}
#define KERNLIFT_PART(count, axis) {KERNLIFT_IS_PART, axis, NULL, 0, NULL, NULL, 0, (long long)(count), 0}

/* An argument as a driver takes it. */
typedef struct {
    const void *value;
    size_t size;
} kernlift_argument;

/* `kernel` is what the back end's KERNLIFT_KERNEL gives. */
KERNLIFT_API void kernlift_launch_table(kernlift_call *call, void *kernel, const kernlift_parameter *table, size_t rows,
                                        int shape, long long x, long long y, long long z) KERNLIFT_SYMBOL(launch_table);
KERNLIFT_API int kernlift_run_table(kernlift_unit unit, const char *launcher, kernlift_block *block, const char *name,
                                    void *kernel, const kernlift_parameter *table, size_t rows, long long count,
                                    double work, int exactness) KERNLIFT_SYMBOL(run_table);

/* Declares a table's arrays, uploads them, and runs the kernel on x * y * z threads. A call has at most one table. */
#define KERNLIFT_LAUNCH(call, kernel, table, shape, x, y, z) \
    kernlift_launch_table(call, KERNLIFT_KERNEL(kernel), table, sizeof(table) / sizeof *(table), shape, x, y, z)

/* A whole call, with a thread for each of `count` iterations. Gives what kernlift_finish does. */
#define KERNLIFT_RUN(...) KERNLIFT_RUN_IN(__func__, NULL, __VA_ARGS__)
#define KERNLIFT_RUN_STEP(block, ...) KERNLIFT_RUN_IN((block)->call.launcher, block, __VA_ARGS__)
#define KERNLIFT_RUN_IN(launcher, block, name, kernel, table, count, work, exactness)                                   \
    (!kernlift_is_tiny(block, work) &&                                                                                  \
     KERNLIFT_WITH_ROWS(table, kernlift_run_table(KERNLIFT_UNIT, launcher, block, name, KERNLIFT_KERNEL(kernel),        \
                                                  KERNLIFT_ROWS(table), sizeof(table) / sizeof *(table), count, work,   \
                                                  exactness)))

/* If only a copy's address is taken, a compiler fills in the table after a tiny loop has left. */
#ifdef __GNUC__
#define KERNLIFT_ROWS(table) kernlift_copied_rows
#define KERNLIFT_WITH_ROWS(table, run)                                            \
    __extension__({                                                               \
        kernlift_parameter kernlift_copied_rows[sizeof(table) / sizeof *(table)]; \
        __builtin_memcpy(kernlift_copied_rows, table, sizeof(table));             \
        run;                                                                      \
    })
#else
#define KERNLIFT_ROWS(table) table
#define KERNLIFT_WITH_ROWS(table, run) run
#endif

#endif
