/* kernlift runtime: a guarded inspection, which stops at the first value that the loop would have
 * changed by then through another name. To follow it might lead anywhere. */
#ifndef KERNLIFT_INSPECTION_H
#define KERNLIFT_INSPECTION_H

#include <setjmp.h>

#include "conflicts.h"

/* No system has smaller pages. */
#define KERNLIFT_SMALLEST_PAGE 4096

/* AddressSanitizer knows where objects end within a page. */
#ifdef __ELF__
extern void *kernlift_first_poisoned(void *start, size_t size) __asm__("__asan_region_is_poisoned") KERNLIFT_WEAK;
#define KERNLIFT_IS_POISONED(start, size) (kernlift_first_poisoned && kernlift_first_poisoned((void *)(start), size))
#else
#define KERNLIFT_IS_POISONED(start, size) 0
#endif

/* Fails the call unless a variable can be read. Returns whether the call is still good. */
KERNLIFT_API int kernlift_exists(kernlift_call *call, const char *name, const volatile void *address, size_t size)
    KERNLIFT_SYMBOL(exists);

/* The same for an array's range as it is by now, or for its rows. */
KERNLIFT_API void kernlift_range_exists(kernlift_array *array) KERNLIFT_SYMBOL(range_exists);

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
KERNLIFT_API void kernlift_begin_inspection(kernlift_call *call, kernlift_inspection *inspection)
    KERNLIFT_SYMBOL(begin_inspection);

KERNLIFT_API void kernlift_end_inspection(kernlift_inspection *inspection) KERNLIFT_SYMBOL(end_inspection);

/* Gives back the address of a place in `array` that the loop reads or `writes`, or else leaves the iteration. */
static inline void *kernlift_guarded_access(kernlift_inspection *inspection, const kernlift_array *array, const volatile void *address,
                                    size_t size, int writes) {
    const uintptr_t start = (uintptr_t)address;
    for (kernlift_array *other = inspection->call->arrays; other; other = other->next) {
        if (other == array) continue;
        if (other->table ? !writes && other->rows.is_mapped && kernlift_is_occupied(other, start, size, 0)
                         : (writes || kernlift_is_written(other)) && kernlift_in_range(other, start, size))
            kernlift_fail(inspection->call, "%s and %s overlap", writes ? other->name : array->name, writes ? array->name : other->name);
    }
    if (!kernlift_ok(inspection->call)) longjmp(inspection->escape, 1);
    if (!writes) kernlift_will_inspect(inspection->call, start, size);
    return (void *)start;
}

#define kernlift_will_read(...) kernlift_guarded_access(__VA_ARGS__, 0)
#define kernlift_will_write(...) kernlift_guarded_access(__VA_ARGS__, 1)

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
