/* kernlift runtime: packs a set of rows into one device buffer. In the device's copy of the table that
 * holds the pointers, each is replaced by an offset, so that buffer[offset + j] is pointer[j]. */
#ifndef KERNLIFT_ROW_PACKING_H
#define KERNLIFT_ROW_PACKING_H

#include "windows.h"

/* A guarded inspection lets a row grow by no more bytes than this at once. */
#define KERNLIFT_MAX_LEAP ((size_t)1 << 30)

KERNLIFT_API void kernlift_declare_rows(kernlift_call *call, kernlift_array *rows, const char *name,
                                        kernlift_array *table, size_t element_size, int direction,
                                        const char *layout) {
    kernlift_declare(call, rows, name, NULL, element_size, direction, layout);
    rows->table = table;
    /* Only an update can skip the gaps between rows, and the offsets in their table. */
    if (rows->direction == KERNLIFT_OUT || rows->direction == KERNLIFT_INOUT) rows->direction = KERNLIFT_UPDATE;
    if (table->direction == KERNLIFT_OUT || table->direction == KERNLIFT_INOUT) table->direction = KERNLIFT_UPDATE;
}

KERNLIFT_API void kernlift_occupy(kernlift_array *rows, const kernlift_row *row, long long first, long long end) {
    uintptr_t start;
    size_t size;
    if (first >= end || !kernlift_locate(rows, row->pointer, first, end, &start, &size)) return;
    if (rows->rows.is_mapped && size > KERNLIFT_MAX_LEAP)
        kernlift_fail(rows->call, "an index into %s is too far from the others", rows->name);
    else if (kernlift_is_occupied(rows, start, size, 1))
        kernlift_fail(rows->call, "two rows of %s overlap", rows->name);
}

static inline size_t kernlift_row_size(const kernlift_array *rows, const kernlift_row *row) {
    return (size_t)(row->end - row->first) * rows->element_size;
}

static inline int kernlift_order_rows(const void *left, const void *right) {
    const uintptr_t a = ((const kernlift_row *)left)->start, b = ((const kernlift_row *)right)->start;
    return (a > b) - (a < b);
}

/* Gives each row its place in the buffer. Rows that meet or overlap share a segment. */
static inline void kernlift_pack_rows(kernlift_array *rows) {
    kernlift_segment *segment = NULL;
    size_t size;
    int is_sorted = 1;
    if (rows->rows.count == 0) return;
    rows->rows.shortest = SIZE_MAX;
    for (size_t at = 0; at < rows->rows.count; at++) {
        kernlift_row *row = &rows->rows.items[at];
        if (!kernlift_locate(rows, row->pointer, row->first, row->end, &row->start, &size)) return;
        is_sorted &= at == 0 || row[-1].start <= row->start;
        if (size < rows->rows.shortest) rows->rows.shortest = size;
    }
    if (!is_sorted) qsort(rows->rows.items, rows->rows.count, sizeof *rows->rows.items, kernlift_order_rows);
    rows->host.segments = (kernlift_segment *)kernlift_allocated(rows->call, calloc(rows->rows.count, sizeof *segment));
    if (!rows->host.segments) return;

    for (size_t at = 0; at < rows->rows.count; at++) {
        kernlift_row *row = &rows->rows.items[at];
        size_t inset;
        if (!segment || row->start > segment->host + segment->size) {
            segment = &rows->host.segments[rows->host.segment_count++];
            segment->host = row->start;
            segment->offset = rows->host.size;
            rows->rows.are_staggered |= (segment->host - rows->host.segments->host) % rows->element_size != 0;
        }
        inset = row->start - segment->host;
        if (inset % rows->element_size != 0) {
            kernlift_fail(rows->call, "two rows of %s overlap by part of an element", rows->name);
            return;
        }
        size = inset + kernlift_row_size(rows, row);
        if (size > segment->size) segment->size = size;
        rows->host.size = segment->offset + segment->size;
        row->offset = (intptr_t)((long long)((segment->offset + inset) / rows->element_size) - row->first);
    }
    rows->end = (long long)(rows->host.size / rows->element_size);
}

/* Where the pointer stored at `slot` lies in `image`, a packed copy of the table. NULL if nowhere. */
static inline unsigned char *kernlift_slot_in(const kernlift_array *table, unsigned char *image, uintptr_t slot) {
    size_t low = 0, high = table->host.segment_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const kernlift_segment *segment = &table->host.segments[middle];
        if (slot < segment->host)
            high = middle;
        else if (slot - segment->host + sizeof(void *) > segment->size)
            low = middle + 1;
        else
            return image + segment->offset + (slot - segment->host);
    }
    return NULL;
}

static inline int kernlift_has_rows(const kernlift_array *table) {
    for (const kernlift_array *rows = table->call->arrays; rows; rows = rows->next)
        if (rows->table == table && rows->rows.count > 0) return 1;
    return 0;
}

/* In `image`, a packed copy of a table, puts the offsets in place of the row pointers, or back. */
static inline void kernlift_patch(const kernlift_array *table, unsigned char *image, int offsets) {
    for (const kernlift_array *rows = table->call->arrays; rows; rows = rows->next) {
        for (size_t at = 0; rows->table == table && at < rows->rows.count; at++) {
            const kernlift_row *row = &rows->rows.items[at];
            const uintptr_t value = offsets ? (uintptr_t)row->offset : row->pointer;
            unsigned char *place = kernlift_slot_in(table, image, row->slot);
            if (!place) {
                kernlift_fail(table->call, "a pointer to %s lies outside the range of %s", rows->name, table->name);
                return;
            }
            memcpy(place, &value, sizeof value);
        }
    }
}

#endif
