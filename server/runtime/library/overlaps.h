/* kernlift runtime: the run-time check that no range which is written overlaps another. */
#ifndef KERNLIFT_OVERLAPS_H
#define KERNLIFT_OVERLAPS_H

#include "names.h"
#include "row_packing.h"

KERNLIFT_API void kernlift_fail_for_conflict(const kernlift_array *array, uintptr_t address, long long one, long long other) {
    char element[KERNLIFT_REASON_SIZE] = "";
    kernlift_append_element(element, array, address);
    kernlift_fail(array->call, "%s is used by iterations %lld and %lld", element, one, other);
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
        const size_t pieces = array->rows.coincide ? 0 : array->table ? array->rows.count : array->host.segment_count;
        for (size_t at = 0; spans && at < pieces; at++) {
            kernlift_span *span = &spans[count + at];
            span->start = array->table ? array->rows.items[at].start : array->host.segments[at].host;
            span->end = span->start + (array->table ? kernlift_row_size(array, &array->rows.items[at]) : array->host.size);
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
