/* kernlift runtime: rows behind pointers, as in `double **matrix` or `images[i].pixels`. */
#ifndef KERNLIFT_ROWS_H
#define KERNLIFT_ROWS_H

#include "host_code.h"

/* Declares the rows whose pointers lie in `table`, which may itself be a set of rows. */
KERNLIFT_API void kernlift_declare_rows(kernlift_call *call, kernlift_array *rows, const char *name,
                                        kernlift_array *table, size_t element_size, int direction, const char *layout) KERNLIFT_SYMBOL(declare_rows);

/* Gives all rows the ranges that an earlier call of the launcher has found, if that had the same arrays, tables and
 * `given` values. Returns whether it did. `memos` is a static variable of the launcher's. */
KERNLIFT_API int kernlift_recall_rows(kernlift_call *call, void **memos, const void *given, size_t size) KERNLIFT_SYMBOL(recall_rows);

/* Says that the loop reads each element of `read` just before it sets that of `written`, so that the two may be the same. */
static inline void kernlift_may_coincide(kernlift_array *read, const kernlift_array *written) {
    const kernlift_array *table = read;
    for (; table->table; table = table->table) written = written->table;
    read->rows.coincide |= table->base == written->base;
}

/* The row whose pointer is stored at `slot`, which is added if it is new. NULL after a failure. */
static inline kernlift_row *kernlift_row_at(kernlift_array *rows, const volatile void *slot) {
    uint64_t *number;
    if (!kernlift_ok(rows->call)) return NULL;
    number = kernlift_sparse_at(&rows->rows.by_slot, (uintptr_t)slot / sizeof(void *));
    if (!kernlift_allocated(rows->call, number)) return NULL;
    if (*number == 0) {
        kernlift_row *row;
        if (rows->rows.count == rows->rows.capacity) {
            void *larger = kernlift_grow(rows->call, rows->rows.items, &rows->rows.capacity, sizeof *row);
            if (!larger) return NULL;
            rows->rows.items = (kernlift_row *)larger;
        }
        row = &rows->rows.items[rows->rows.count];
        memset(row, 0, sizeof *row);
        row->slot = (uintptr_t)slot;
        kernlift_will_inspect(rows->call, row->slot, sizeof row->pointer);
        memcpy(&row->pointer, (const void *)row->slot, sizeof row->pointer);
        if (!rows->table->table) kernlift_touch(rows->table, slot);
        *number = ++rows->rows.count;
    }
    return &rows->rows.items[*number - 1];
}

/* Widens the row whose pointer is stored at `slot` to hold [first, end). */
static inline void kernlift_cover_row(kernlift_array *rows, const volatile void *slot, long long first,
                                      long long end) {
    kernlift_row *row = first < end ? kernlift_row_at(rows, slot) : NULL;
    if (row) kernlift_extend(&row->first, &row->end, first, end);
}

/* What is in use of the row whose pointer is stored at `slot`. It is empty if there is no such row. */
static inline kernlift_row kernlift_row_in_use(kernlift_array *rows, const volatile void *slot) {
    const kernlift_row none = {0, 0, 0, 0, 0, 0};
    const uint64_t *number = kernlift_sparse_at(&rows->rows.by_slot, (uintptr_t)slot / sizeof(void *));
    return kernlift_allocated(rows->call, (void *)number) && *number > 0 ? rows->rows.items[*number - 1] : none;
}

/* Whether any of these bytes lie in one of the rows. With `adds` they all do from now on. */
static inline int kernlift_is_occupied(kernlift_array *rows, uintptr_t start, size_t size, int adds) {
    int is_occupied = 0;
    while (size > 0) {
        const size_t left = 64 - start % 64, part = size < left ? size : left;
        const uint64_t bits = ~(uint64_t)0 >> (64 - part) << start % 64;
        uint64_t *word = kernlift_sparse_at(&rows->rows.occupied, start / 64);
        if (!kernlift_allocated(rows->call, word)) return 1;
        is_occupied |= (*word & bits) != 0;
        if (adds) *word |= bits;
        start += part;
        size -= part;
    }
    return is_occupied;
}

/* Notes that a row holds the elements [first, end) as well. Fails the call if another does. */
KERNLIFT_API void kernlift_occupy(kernlift_array *rows, const kernlift_row *row, long long first, long long end)
    KERNLIFT_SYMBOL(occupy);

/* Widens a row to the element that holds an address, and returns that element's index. */
static inline long long kernlift_reach(kernlift_array *rows, kernlift_row *row, uintptr_t address) {
    const long long index = kernlift_index(rows, row->pointer, address), end = index + (index < LLONG_MAX);
    const int is_empty = row->first == row->end;
    if (rows->rows.is_mapped && (is_empty || index < row->first))
        kernlift_occupy(rows, row, index, is_empty ? end : row->first);
    else if (rows->rows.is_mapped)
        kernlift_occupy(rows, row, row->end, end);
    kernlift_extend(&row->first, &row->end, index, end);
    return index;
}

/* Like kernlift_touch, for an address within the row whose pointer is stored at `slot`. */
static inline void *kernlift_touch_row(kernlift_array *rows, const volatile void *slot,
                                       const volatile void *address) {
    kernlift_row *row = kernlift_row_at(rows, slot);
    if (row) kernlift_reach(rows, row, (uintptr_t)address);
    return (void *)(uintptr_t)address;
}

#endif
