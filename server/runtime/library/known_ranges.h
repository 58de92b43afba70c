/* kernlift runtime: ranges that hold more than a loop touches, in place of an inspection. A step may take them from
 * the steps before, so that no results have to come back. They then hold nothing that the block has not used. */
#ifndef KERNLIFT_KNOWN_RANGES_H
#define KERNLIFT_KNOWN_RANGES_H

#include "transfer.h"

static inline int kernlift_is_used(const kernlift_array *array, uintptr_t base, long long first, long long end) {
    const long long limit = (long long)(SIZE_MAX / 8 / array->element_size);
    if (first >= end) return 1;
    if (!base || first < -limit || end > limit) return 0;
#ifdef KERNLIFT_EXISTS
    return KERNLIFT_EXISTS(base, first, end, array->element_size);
#else
    {
        const kernlift_interval range = kernlift_interval_at(base + (uintptr_t)first * array->element_size, (size_t)(end - first) * array->element_size);
        return range.start < range.end && kernlift_has_all(&array->call->block->used, range);
    }
#endif
}

KERNLIFT_API int kernlift_is_known(const kernlift_array *array) {
    int is_known = kernlift_ok(array->call) && (array->table ? kernlift_is_known(array->table) : 1);
    if (!array->table && kernlift_is_widened(array))
        is_known = is_known && kernlift_is_used(array, array->base, array->first, array->end);
    for (size_t at = 0; at < array->rows.count && is_known; at++) {
        const kernlift_row *row = &array->rows.items[at], *certain = at < array->certain.row_count ? &array->certain.rows[at] : NULL;
        is_known = (certain && certain->first == row->first && certain->end == row->end) || kernlift_is_used(array, row->pointer, row->first, row->end);
    }
    return is_known;
}

KERNLIFT_API void kernlift_begin_possible(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        const size_t size = array->rows.count * sizeof *array->rows.items;
        array->certain.first = array->first;
        array->certain.end = array->end;
        if (size == 0 || !(array->certain.rows = (kernlift_row *)kernlift_allocated(call, malloc(size)))) continue;
        memcpy(array->certain.rows, array->rows.items, size);
        array->certain.row_count = array->rows.count;
    }
}

/* Whether a written range meets another, of those that are not rows. */
static inline int kernlift_has_overlap(const kernlift_call *call) {
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        const uintptr_t start = array->base + (uintptr_t)array->first * array->element_size;
        if (!kernlift_is_written(array) || !array->base || array->first >= array->end) continue;
        for (const kernlift_array *other = call->arrays; other; other = other->next)
            if (other != array && kernlift_in_range(other, start, (size_t)(array->end - array->first) * array->element_size)) return 1;
    }
    return 0;
}

static inline void kernlift_return_to_certain(kernlift_array *array) {
    array->first = array->certain.first;
    array->end = array->certain.end;
    while (array->rows.count > array->certain.row_count) {
        uint64_t *number = kernlift_sparse_at(&array->rows.by_slot, array->rows.items[--array->rows.count].slot / sizeof(void *));
        if (kernlift_allocated(array->call, number)) *number = 0;
    }
    if (array->rows.count > 0) memcpy(array->rows.items, array->certain.rows, array->rows.count * sizeof *array->rows.items);
}

/* Lets the arrays that a checked kernel only reads do without bounds, which may be far too wide. */
static inline void kernlift_drop_bounds(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        if (!array->checked || kernlift_is_written(array) || !kernlift_is_widened(array)) continue;
        kernlift_return_to_certain(array);
        array->is_bounded = 0;
    }
}

KERNLIFT_API int kernlift_keep_possible(kernlift_call *call, int when) {
    const int are_apart = when != KERNLIFT_NEVER && kernlift_ok(call) && !kernlift_has_overlap(call);
    int is_known = are_apart && call->block, is_bounded = 1;
    kernlift_array *array;
    if (when == KERNLIFT_ALWAYS) return 1;
    if (call->block) call->block->notes_use = 1;
    for (array = call->arrays; array; array = array->next) {
        is_known = is_known && kernlift_is_known(array);
        is_bounded &= !kernlift_is_unbounded(array);
    }
    if (is_known && is_bounded) {
        for (array = call->arrays; array && when == KERNLIFT_IF_UNREAD; array = array->next) array->checked = 0;
        return 1;
    }
    if (!are_apart) kernlift_drop_bounds(call);
    if (when == KERNLIFT_IF_UNREAD && kernlift_ok(call) && !kernlift_has_overlap(call) && kernlift_leave_unmeasured(call)) return 1;
    for (array = call->arrays; array && !is_known; array = array->next) kernlift_return_to_certain(array);
    return 0;
}

/* The link to the memo with the same question as a call's, which leads to NULL if there is none. */
static inline kernlift_memo **kernlift_find_memo(const kernlift_call *call) {
    kernlift_memo **link = &call->block->memos;
    while (*link && ((*link)->size != call->memo->size || memcmp((*link)->question, call->memo->question, call->memo->size) != 0))
        link = &(*link)->next;
    return link;
}

KERNLIFT_API int kernlift_recall_reach(kernlift_call *call) {
    kernlift_memo **known;
    int at = 0;
    kernlift_drain(call->block);
    kernlift_given(call, call->name, strlen(call->name));
    for (const kernlift_array *array = call->arrays; array; array = array->next) KERNLIFT_GIVEN(call, array->base);
    if (!kernlift_ok(call) || !*(known = kernlift_find_memo(call))) return 0;
    kernlift_begin_possible(call);
    for (kernlift_array *array = call->arrays; array; array = array->next, at++) kernlift_cover(array, (*known)->ranges[at].first, (*known)->ranges[at].end);
    kernlift_drop_memo(known);
    if (kernlift_has_overlap(call)) {
        for (kernlift_array *array = call->arrays; array; array = array->next) kernlift_return_to_certain(array);
        return 0;
    }
    kernlift_trace(call, "recall the ranges found before");
    return 1;
}

/* Keeps the ranges with which a checked kernel has missed nothing. */
static inline void kernlift_keep_reach(kernlift_call *call) {
    kernlift_memo *memo = call->memo;
    int at = 0;
    if (memo->size > sizeof memo->question || call->array_count > KERNLIFT_MEMO_ARRAYS) return;
    for (const kernlift_array *array = call->arrays; array; array = array->next, at++) {
        if (!array->checked || array->host.segment_count == 0 || !kernlift_is_tracked(call->block, kernlift_range_of(array))) continue;
        memo->ranges[at].first = array->first;
        memo->ranges[at].end = array->end;
        kernlift_add_interval(&memo->reached, kernlift_range_of(array));
    }
    kernlift_add_memo(&call->block->memos, memo);
    call->memo = NULL;
}

/* Notes the memory of a step that has run. */
static inline void kernlift_note_used(kernlift_call *call) {
    kernlift_block *block = call->block;
    if (call->memo && !call->measured) kernlift_keep_reach(call);
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        kernlift_intervals memory;
        if (array->host.segment_count == 0 || array->is_loose || (array->table ? !block->notes_use : !kernlift_is_tracked(block, kernlift_range_of(array)))) continue;
        memory = array->table ? kernlift_rows_that_are(array, 1) : kernlift_memory_of(array);
        kernlift_add_all(&block->used, &memory);
        kernlift_clear(&memory);
    }
}

#endif
