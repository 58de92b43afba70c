/* kernlift runtime: the run-time checks that iterations are independent. No element that is written
 * may be used by two iterations, and no range that is written may overlap another. */
#ifndef KERNLIFT_CONFLICTS_H
#define KERNLIFT_CONFLICTS_H

#include "names.h"
#include "rows.h"
#include "skim.h"

/* Notes a use of the element `key`. Its entry holds its first user, and in bit 0 whether that wrote. */
static inline void kernlift_note_claim(kernlift_array *array, uint64_t key, uintptr_t address, long long iteration,
                                       int writes) {
    uint64_t *entry, claimant;
    if (array->claims.used == 0) array->first_claimant = iteration;
    claimant = (uint64_t)iteration - (uint64_t)array->first_claimant + 1;
    entry = kernlift_sparse_at(&array->claims, key);
    if (!kernlift_allocated(array->call, entry)) return;
    if (*entry == 0 || *entry >> 1 == claimant) {
        *entry |= claimant << 1 | (writes != 0);
    } else if (writes || *entry & 1) {
        char element[KERNLIFT_REASON_SIZE] = "";
        kernlift_append_element(element, array, address);
        kernlift_fail(array->call, "%s is used by iterations %lld and %lld", element,
                      array->first_claimant + (long long)(*entry >> 1) - 1, iteration);
    }
}

/* Like kernlift_touch, but fails the call if two iterations use one element and either writes it.
 * Iterations must come in increasing order. */
static inline void *kernlift_claim(kernlift_array *array, const volatile void *address, long long iteration,
                                   int writes) {
    if (kernlift_ok(array->call)) {
        const long long index = kernlift_index(array, array->base, (uintptr_t)address);
        kernlift_cover(array, index, index + (index < LLONG_MAX));
        kernlift_note_claim(array, (uint64_t)index, (uintptr_t)address, iteration, writes);
    }
    return (void *)(uintptr_t)address;
}

/* Like kernlift_claim, for an address within the row whose pointer is stored at `slot`. */
static inline void *kernlift_claim_row(kernlift_array *rows, const volatile void *slot, const volatile void *address,
                                       long long iteration, int writes) {
    kernlift_row *row = kernlift_row_at(rows, slot);
    if (row) {
        const long long index = kernlift_reach(rows, row, (uintptr_t)address);
        const uint64_t key = row->pointer / rows->element_size + (uint64_t)index;
        kernlift_note_claim(rows, key, (uintptr_t)address, iteration, writes);
    }
    return (void *)(uintptr_t)address;
}

/* Like kernlift_ok, but first fails the call if the ranges found so far overlap. An inspection asks
 * before each iteration, as it must not follow a value that the loop would have changed by then. */
static inline int kernlift_apart(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_take_skimmed(array);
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

typedef struct {
    uintptr_t start, end;
    const kernlift_array *array;
} kernlift_span;

static inline int kernlift_order_spans(const void *left, const void *right) {
    const uintptr_t a = ((const kernlift_span *)left)->start, b = ((const kernlift_span *)right)->start;
    return (a > b) - (a < b);
}

/* Lists the host memory of all arrays, in `spans` unless that is NULL. Returns the list's length. */
static inline size_t kernlift_list_spans(const kernlift_call *call, kernlift_span *spans) {
    size_t count = 0;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        const size_t pieces = array->table ? array->row_count : array->segment_count;
        for (size_t at = 0; spans && at < pieces; at++) {
            kernlift_span *span = &spans[count + at];
            span->start = array->table ? array->rows[at].start : array->segments[at].host;
            span->end = span->start + (array->table ? kernlift_row_size(array, &array->rows[at]) : array->size);
            span->array = array;
        }
        count += pieces;
    }
    return count;
}

/* Fails the call if a range or row that is written overlaps any other. */
static inline void kernlift_check_overlap(kernlift_call *call) {
    const size_t count = kernlift_list_spans(call, NULL);
    const kernlift_span *furthest = NULL, *last_written = NULL;
    kernlift_span *spans;
    if (count < 2) return;
    spans = (kernlift_span *)kernlift_allocated(call, calloc(count, sizeof *spans));
    if (!spans) return;
    kernlift_list_spans(call, spans);
    qsort(spans, count, sizeof *spans, kernlift_order_spans);

    for (const kernlift_span *span = spans; span < spans + count && kernlift_ok(call); span++) {
        const int written = kernlift_is_written(span->array);
        const kernlift_span *other = written ? furthest : last_written;
        if (other && other->end > span->start) {
            if (other->array == span->array)
                kernlift_fail(call, "two rows of %s overlap", span->array->name);
            else
                kernlift_fail(call, "%s and %s overlap", other->array->name, span->array->name);
        }
        if (!furthest || span->end > furthest->end) furthest = span;
        if (written) last_written = span;
    }
    free(spans);
}

#endif
