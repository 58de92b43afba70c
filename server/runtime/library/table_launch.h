/* kernlift runtime: runs the launcher that a table describes. */
#ifndef KERNLIFT_TABLE_LAUNCH_H
#define KERNLIFT_TABLE_LAUNCH_H

#include "../include/table.h"
#include "lifecycle.h"

/* The back ends define these. */
static inline int kernlift_device_can_run(kernlift_call *call, void *kernel);
/* Lists the arguments that stand for an array, and returns their number, 1 or 2. They may point into `pointer`. */
static inline size_t kernlift_device_pass(const kernlift_array *array, int has_origin, kernlift_argument *arguments, void **pointer);
static inline void kernlift_device_launch(kernlift_call *call, void *kernel, const kernlift_argument *arguments, size_t count,
                                          int shape, const long long threads[3]);

/* What the runtime keeps for a row. */
typedef struct kernlift_binding {
    kernlift_array array;
    void *pointer;
} kernlift_binding;

/* The iterations [from, from + length) of `count`. */
typedef struct {
    long long from, length, count;
} kernlift_portion;

/* Declares the arrays of a table. Returns the row that lets it be launched in parts, or NULL. */
static inline const kernlift_parameter *kernlift_bind(kernlift_call *call, const kernlift_parameter *table, size_t rows) {
    const kernlift_parameter *part = NULL;
    kernlift_array *array = NULL;
    for (size_t at = 0; at < rows; at++) {
        const kernlift_parameter *row = &table[at];
        if (row->kind == KERNLIFT_IS_PART) part = row;
        if (row->kind == KERNLIFT_IS_COLUMNS && array) kernlift_columns(array, row->end);
        if (row->kind != KERNLIFT_IS_ARRAY) continue;
        array = &call->bindings[at].array;
        kernlift_declare(call, array, row->name, row->address, row->size, row->direction, row->layout);
        kernlift_cover(array, row->first, row->end);
    }
    return part;
}

/* Leaves out of a row's range what only the iterations before and after a portion use. A range that is so large
 * that this wraps around fails the upload. */
static inline void kernlift_narrow_to(kernlift_array *array, const kernlift_parameter *row, kernlift_portion portion) {
    const uint64_t before = (uint64_t)portion.from, after = (uint64_t)(portion.count - portion.from - portion.length);
    const uint64_t step = row->stride < 0 ? 0 - (uint64_t)row->stride : (uint64_t)row->stride;
    if (row->stride == 0 || row->first >= row->end) return;
    kernlift_narrow(array, (long long)((uint64_t)row->first + step * (row->stride > 0 ? before : after)),
                    (long long)((uint64_t)row->end - step * (row->stride > 0 ? after : before)));
}

static inline size_t kernlift_pass_value(kernlift_argument *argument, const volatile void *address, size_t size) {
    argument->value = (const void *)(uintptr_t)address;
    argument->size = size;
    return 1;
}

/* Lists the kernel's arguments, of which a row has at most two, and returns their number. */
static inline size_t kernlift_list_arguments(kernlift_call *call, const kernlift_parameter *table, size_t rows,
                                             const kernlift_portion *portion, kernlift_argument *arguments) {
    const kernlift_array *array = NULL;
    size_t count = 0;
    for (size_t at = 0; at < rows; at++) {
        const kernlift_parameter *row = &table[at];
        kernlift_binding *binding = &call->bindings[at];
        if (row->kind == KERNLIFT_IS_SCALAR) {
            count += kernlift_pass_value(arguments + count, row->address, row->size);
        } else if (row->kind == KERNLIFT_IS_ARRAY) {
            count += kernlift_device_pass(array = &binding->array, 1, arguments + count, &binding->pointer);
        } else if (row->kind == KERNLIFT_IS_EXTENT && array) {
            count += kernlift_pass_value(arguments + count, &array->first, sizeof array->first);
            count += kernlift_pass_value(arguments + count, &array->end, sizeof array->end);
        } else if (row->kind == KERNLIFT_IS_DECLARED) {
            count += kernlift_device_pass((const kernlift_array *)(uintptr_t)row->address, 0, arguments + count, &binding->pointer);
        } else if (row->kind == KERNLIFT_IS_PART) {
            count += kernlift_pass_value(arguments + count, &portion->from, sizeof portion->from);
            count += kernlift_pass_value(arguments + count, &portion->length, sizeof portion->length);
        }
    }
    return count;
}

KERNLIFT_API void kernlift_launch_table(kernlift_call *call, void *kernel, const kernlift_parameter *table, size_t rows,
                                        int shape, long long x, long long y, long long z) {
    const long long all[3] = {x, y, z};
    long long threads[3] = {x, y, z}, last = 0;
    kernlift_portion portion = {0, 0, 0};
    const kernlift_parameter *part;
    kernlift_argument *arguments;
    if (!kernlift_ok(call)) return;
    call->bindings = (kernlift_binding *)kernlift_allocated(call, malloc(rows * (sizeof *call->bindings + 2 * sizeof *arguments)));
    if (!call->bindings) return;
    arguments = (kernlift_argument *)(void *)(call->bindings + rows);
    part = kernlift_bind(call, table, rows);
    do {
        if (part) {
            portion.count = part->end;
            if (!kernlift_next_part(call, portion.count, &portion.from, &last)) return;
            portion.length = last - portion.from + 1;
            threads[part->direction] = all[part->direction] / portion.count * portion.length;
            for (size_t at = 0; at < rows; at++) kernlift_narrow_to(&call->bindings[at].array, &table[at], portion);
        }
        if (kernlift_upload(call))
            kernlift_device_launch(call, kernel, arguments, kernlift_list_arguments(call, table, rows, &portion, arguments), shape, threads);
    } while (part);
}

/* What a call that has begun does before it finishes. */
static inline void kernlift_launch_each(kernlift_call *call, void *kernel, const kernlift_parameter *table, size_t rows, long long count) {
    if (kernlift_device_can_run(call, kernel)) kernlift_launch_table(call, kernel, table, rows, KERNLIFT_BY_AXES, count, 1, 1);
}

KERNLIFT_API int kernlift_run_table(kernlift_unit unit, const char *launcher, kernlift_block *block, const char *name,
                                    void *kernel, const kernlift_parameter *table, size_t rows, long long count,
                                    double work, int exactness) {
    kernlift_call call;
    if (!kernlift_begin_call(unit, launcher, &call, block, name, count, work, exactness)) return 0;
    kernlift_launch_each(&call, kernel, table, rows, count);
    return kernlift_finish(&call);
}

#endif
