/* kernlift runtime: the run-time check that iterations are independent. No element that is written
 * may be used by two iterations. */
#ifndef KERNLIFT_CONFLICTS_H
#define KERNLIFT_CONFLICTS_H

#include "rows.h"
#include "addresses.h"

/* Fails the call, as two iterations use the element at `address`. */
KERNLIFT_API void kernlift_fail_for_conflict(const kernlift_array *array, uintptr_t address, long long one,
                                             long long other) KERNLIFT_SYMBOL(fail_for_conflict);

/* Notes a use of the element `key`. Its entry holds its first user, and in bit 0 whether that wrote. */
static inline void kernlift_note_access(kernlift_array *array, uint64_t key, uintptr_t address, long long iteration,
                                       int writes) {
    uint64_t *entry, number;
    if (array->inspected.accesses.used == 0) array->inspected.first_iteration = iteration;
    number = (uint64_t)iteration - (uint64_t)array->inspected.first_iteration + 1;
    entry = kernlift_sparse_at(&array->inspected.accesses, key);
    if (!kernlift_allocated(array->call, entry)) return;
    if (*entry == 0 || *entry >> 1 == number) {
        *entry |= number << 1 | (writes != 0);
    } else if (writes || *entry & 1) {
        kernlift_fail_for_conflict(array, address, array->inspected.first_iteration + (long long)(*entry >> 1) - 1, iteration);
    }
}

/* Like kernlift_touch, but fails the call if two iterations use one element and either writes it.
 * Iterations must come in increasing order. */
static inline void *kernlift_record(kernlift_array *array, const volatile void *address, long long iteration,
                                   int writes) {
    if (kernlift_ok(array->call)) {
        const long long index = kernlift_index(array, array->base, (uintptr_t)address);
        kernlift_cover(array, index, index + (index < LLONG_MAX));
        kernlift_note_access(array, (uint64_t)index, (uintptr_t)address, iteration, writes);
    }
    return (void *)(uintptr_t)address;
}

/* Like kernlift_record, for an address within the row whose pointer is stored at `slot`. */
static inline void *kernlift_record_row(kernlift_array *rows, const volatile void *slot, const volatile void *address,
                                       long long iteration, int writes) {
    kernlift_row *row = kernlift_row_at(rows, slot);
    if (row) {
        const long long index = kernlift_reach(rows, row, (uintptr_t)address);
        const uint64_t key = row->pointer / rows->element_size + (uint64_t)index;
        kernlift_note_access(rows, key, (uintptr_t)address, iteration, writes);
    }
    return (void *)(uintptr_t)address;
}

/* Like kernlift_cover, for a stretch that holds what an iteration uses. Iterations must come in increasing order.
 * Clears `follow` unless the stretch lies behind those of all earlier ones, and so is the iteration's own. */
static inline void kernlift_cover_own(kernlift_array *array, long long iteration, int *follow, long long first, long long end) {
    kernlift_inspected *found = &array->inspected;
    if (first >= end) return;
    if (found->owners == 0) found->owned_end = LLONG_MIN;
    if (found->owners <= iteration) found->owned_before = found->owned_end;
    found->owners = iteration + 1;
    found->owned_end = kernlift_max(found->owned_end, end);
    *follow &= first >= found->owned_before;
    kernlift_cover(array, first, end);
}

/* Like kernlift_ok, but first fails the call if the ranges found so far overlap. An inspection asks
 * before each iteration, as it must not follow a value that the loop would have changed by then. */
static inline int kernlift_apart(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_cover_noted(array);
    for (const kernlift_array *a = call->arrays; a; a = a->next) {
        if (!kernlift_is_written(a) || !a->base || a->first == a->end) continue;
        const uintptr_t start = a->base + (uintptr_t)a->first * a->element_size;
        const uintptr_t end = a->base + (uintptr_t)a->end * a->element_size;
        for (const kernlift_array *b = call->arrays; b; b = b->next)
            if (b != a && b->base && b->first != b->end && b->base + (uintptr_t)b->first * b->element_size < end &&
                start < b->base + (uintptr_t)b->end * b->element_size)
                return kernlift_fail(call, "%s and %s overlap", b->name, a->name);
    }
    return kernlift_ok(call);
}

#endif
