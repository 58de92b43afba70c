/* kernlift runtime: a wary inspection, which stops at the first value that the loop would have
 * changed by then through another name. To follow it might lead anywhere. */
#ifndef KERNLIFT_INSPECTION_H
#define KERNLIFT_INSPECTION_H

#include <setjmp.h>

#include "conflicts.h"
#include "readable.h"

typedef struct {
    kernlift_call *call;
    jmp_buf escape;        /* out of the iteration that is being inspected */
    kernlift_sparse pages; /* 1 for those that are known to be readable */
} kernlift_inspection;

static inline int kernlift_in_range(const kernlift_array *array, uintptr_t start, size_t size) {
    return array->base && array->first < array->end && array->base + (uintptr_t)array->first * array->element_size < start + size &&
           start < array->base + (uintptr_t)array->end * array->element_size;
}

/* From here on, rows that are written fail the call as soon as they overlap. */
static inline void kernlift_begin_inspection(kernlift_call *call, kernlift_inspection *inspection) {
    memset(&inspection->pages, 0, sizeof inspection->pages);
    inspection->call = call;
    for (kernlift_array *rows = call->arrays; rows; rows = rows->next) {
        if (!rows->table || !kernlift_is_written(rows)) continue;
        for (size_t at = 0; at < rows->row_count && kernlift_ok(call); at++)
            kernlift_occupy(rows, &rows->rows[at], rows->rows[at].first, rows->rows[at].end);
        rows->is_mapped = 1;
    }
}

static inline void kernlift_end_inspection(kernlift_inspection *inspection) { kernlift_sparse_free(&inspection->pages); }

/* Gives back the address of a place in `array` that the loop reads or `writes`, or else leaves the iteration. */
static inline void *kernlift_warily(kernlift_inspection *inspection, const kernlift_array *array, const volatile void *address,
                                    size_t size, int writes) {
    const uintptr_t start = (uintptr_t)address;
    for (kernlift_array *other = inspection->call->arrays; other; other = other->next) {
        if (other == array) continue;
        if (other->table ? !writes && other->is_mapped && kernlift_is_occupied(other, start, size, 0)
                         : (writes || kernlift_is_written(other)) && kernlift_in_range(other, start, size))
            kernlift_fail(inspection->call, "%s and %s overlap", writes ? other->name : array->name, writes ? array->name : other->name);
    }
    if (!kernlift_ok(inspection->call)) longjmp(inspection->escape, 1);
    if (!writes) kernlift_will_inspect(inspection->call, start, size);
    return (void *)start;
}

#define kernlift_will_read(...) kernlift_warily(__VA_ARGS__, 0)
#define kernlift_will_write(...) kernlift_warily(__VA_ARGS__, 1)

/* The same for a place that only a thread may read, and that need not exist. */
static inline void *kernlift_may_read(kernlift_inspection *inspection, const kernlift_array *array, const volatile void *address,
                                      size_t size) {
    const uintptr_t start = (uintptr_t)address, page = start / KERNLIFT_SMALLEST_PAGE;
    uint64_t *is_known = (uint64_t *)kernlift_allocated(inspection->call, kernlift_sparse_at(&inspection->pages, page));
    if (is_known && (!*is_known || (start + size - 1) / KERNLIFT_SMALLEST_PAGE != page || KERNLIFT_IS_POISONED(start, size)))
        *is_known = (uint64_t)kernlift_exists(inspection->call, array->name, address, size);
    return kernlift_will_read(inspection, array, address, size);
}

#endif
