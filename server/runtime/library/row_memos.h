/* kernlift runtime: what a launcher has found out about rows that its kernel works on where they lie. A later call with
 * the same values and the same pointers has the same rows, which have been checked, and needs no work for each. */
#ifndef KERNLIFT_ROW_MEMOS_H
#define KERNLIFT_ROW_MEMOS_H

#include "transfer.h"

/* What one launcher keeps at most. */
#define KERNLIFT_MAX_ROW_MEMOS 16
#define KERNLIFT_MAX_MEMO_ROWS ((size_t)1 << 19)

typedef struct {
    kernlift_row_set rows; /* without its sparse tables */
    kernlift_staging host; /* for a table, the snapshot is of the host's bytes */
} kernlift_known_rows;

/* One of a launcher's list, the most recently used first. A call has its own out of the list. */
typedef struct kernlift_row_memo {
    struct kernlift_row_memo *next;
    void **list;
    int is_complete;
    size_t row_count, size;
    unsigned char question[1024];
    kernlift_known_rows arrays[KERNLIFT_MEMO_ARRAYS];
} kernlift_row_memo;

static inline void kernlift_free_row_memo(kernlift_row_memo *memo) {
    for (kernlift_known_rows *known = memo->arrays; known < memo->arrays + KERNLIFT_MEMO_ARRAYS; known++) {
        free(known->rows.items);
        free(known->host.segments);
        free(known->host.snapshot);
        free(known->host.image);
    }
    free(memo);
}

/* Whether all tables have the contents that they had. Each comes before its rows, which may be tables too. */
static inline int kernlift_has_same_tables(const kernlift_call *call, const kernlift_row_memo *memo) {
    for (const kernlift_known_rows *known = memo->arrays; known < memo->arrays + call->array_count; known++) {
        for (size_t at = 0; known->host.snapshot && at < known->host.segment_count; at++) {
            const kernlift_segment *segment = &known->host.segments[at];
            kernlift_will_inspect(call, segment->host, segment->size);
            if (memcmp((const void *)segment->host, known->host.snapshot + segment->offset, segment->size) != 0) return 0;
        }
    }
    return 1;
}

/* Takes the memo for a question out of a list. NULL if there is none. */
static inline kernlift_row_memo *kernlift_take_row_memo(void **list, const kernlift_memo *asked) {
    kernlift_row_memo *memo, *before = NULL;
    kernlift_lock();
    memo = (kernlift_row_memo *)*list;
    for (; memo && (memo->size != asked->size || memcmp(memo->question, asked->question, asked->size) != 0); memo = memo->next) before = memo;
    if (memo && before) before->next = memo->next;
    if (memo && !before) *list = memo->next;
    kernlift_unlock();
    return memo;
}

KERNLIFT_API int kernlift_recall_rows(kernlift_call *call, void **memos, const void *given, size_t size) {
    const int is_running = KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING;
    const kernlift_known_rows *known;
    kernlift_row_memo *memo;
    kernlift_memo asked;
    if (!kernlift_ok(call) || !is_running || !kernlift_device_driver()->shares_addresses || call->verification) return 0;
    if (call->block && call->block->distribution_count > 0) return 0;
    asked.size = 0;
    kernlift_ask(&asked, given, size);
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        const long long range[] = {(long long)array->base, array->first, array->end, array->direction, array->copies};
        kernlift_ask(&asked, range, sizeof range);
    }
    if (asked.size > sizeof asked.question || call->array_count > KERNLIFT_MEMO_ARRAYS) return 0;
    memo = kernlift_take_row_memo(memos, &asked);
    if (!memo || !kernlift_has_same_tables(call, memo)) {
        if (memo) kernlift_free_row_memo(memo);
        if (!(memo = call->row_memo = (kernlift_row_memo *)calloc(1, sizeof *memo))) return 0;
        memo->list = memos;
        memcpy(memo->question, asked.question, memo->size = asked.size);
        return 0;
    }
    known = memo->arrays;
    for (kernlift_array *array = call->arrays; array; array = array->next, known++) {
        array->host.image = known->host.image;
        if (!array->table) continue;
        array->rows = known->rows;
        array->host = known->host;
        array->host.snapshot = NULL;
        array->end = (long long)(array->host.size / array->element_size);
    }
    call->row_memo = memo;
    kernlift_trace(call, "recall the rows found before");
    return call->are_apart = 1;
}

/* Moves a call's rows to a new memo, with copies of its tables. Returns whether that is worth keeping. */
static inline int kernlift_fill_row_memo(kernlift_call *call, kernlift_row_memo *memo) {
    kernlift_known_rows *known = memo->arrays;
    kernlift_array *array;
    for (array = call->arrays; array; array = array->next, known++) {
        if (!kernlift_has_rows(array) && array->rows.count > 0 && (!array->device.in_place || array->device.window)) return 0;
        if ((memo->row_count += array->rows.count) > KERNLIFT_MAX_MEMO_ROWS) return 0;
        if (!kernlift_has_rows(array)) continue;
        if (array->direction != KERNLIFT_IN || !(known->host.snapshot = (unsigned char *)malloc(array->host.size))) return 0;
        if (!(known->host.image = kernlift_image_of(array, (unsigned char *)malloc(array->host.size)))) return 0;
        for (const kernlift_segment *segment = array->host.segments; segment < array->host.segments + array->host.segment_count; segment++)
            memcpy(known->host.snapshot + segment->offset, (const void *)segment->host, segment->size);
    }
    for (array = call->arrays, known = memo->arrays; array; array = array->next, known++) {
        if (!known->host.snapshot && !array->table) continue;
        known->host.segments = array->host.segments;
        known->host.segment_count = array->host.segment_count;
        known->host.size = array->host.size;
        known->rows = array->rows;
        known->rows.are_recalled = 1;
        memset(&known->rows.by_slot, 0, sizeof known->rows.by_slot);
        array->host.segments = NULL;
        array->rows.items = NULL;
    }
    return memo->is_complete = 1;
}

/* Puts a call's memo first in its list, and frees those for which there is no room. The call has no rows after that. */
static inline void kernlift_keep_rows(kernlift_call *call) {
    kernlift_row_memo *memo = call->row_memo, *surplus;
    size_t row_count;
    if (!memo) return;
    for (kernlift_array *array = call->arrays; array; array = array->next)
        if (array->rows.are_recalled) array->rows.items = NULL, array->host.segments = NULL;
    if (!memo->is_complete && !(kernlift_ok(call) && kernlift_fill_row_memo(call, memo))) {
        kernlift_free_row_memo(memo);
        return;
    }
    kernlift_lock();
    memo->next = (kernlift_row_memo *)*memo->list;
    *memo->list = memo;
    row_count = memo->row_count;
    for (int count = 1; memo->next && count < KERNLIFT_MAX_ROW_MEMOS && (row_count += memo->next->row_count) <= KERNLIFT_MAX_MEMO_ROWS; count++)
        memo = memo->next;
    surplus = memo->next;
    memo->next = NULL;
    kernlift_unlock();
    while ((memo = surplus) != NULL) {
        surplus = memo->next;
        kernlift_free_row_memo(memo);
    }
}

#endif
