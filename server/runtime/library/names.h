/* kernlift runtime: spells an element as the user would, such as C[3][5] or images[2].pixels[7]. */
#ifndef KERNLIFT_NAMES_H
#define KERNLIFT_NAMES_H

#include "arrays.h"

/* Appends to a string of KERNLIFT_REASON_SIZE bytes, as far as it fits. */
KERNLIFT_PRINTF(2, 3) static inline void kernlift_append(char *text, const char *format, ...) {
    const size_t length = strlen(text);
    va_list values;
    va_start(values, format);
    vsnprintf(text + length, KERNLIFT_REASON_SIZE - length, format, values);
    va_end(values);
}

static inline void kernlift_append_subscripts(char *text, const kernlift_array *array, long long index) {
    long long inner[KERNLIFT_MAX_COLUMNS];
    for (int at = array->inner.count - 1; at >= 0; at--) {
        const long long outer = kernlift_floor_div(index, array->inner.lengths[at]);
        inner[at] = index - outer * array->inner.lengths[at];
        index = outer;
    }
    kernlift_append(text, "[%lld]", index);
    for (int at = 0; at < array->inner.count; at++) kernlift_append(text, "[%lld]", inner[at]);
}

/* Appends the name of the element that holds an address. */
static inline void kernlift_append_element(char *text, const kernlift_array *array, uintptr_t address) {
    for (size_t at = 0; at < array->rows.count; at++) {
        const kernlift_row *row = &array->rows.items[at];
        const long long index = kernlift_index(array, row->pointer, address);
        if (row->first <= index && index < row->end) {
            /* Rows are named like "images[].pixels", and the table's element fills the brackets. */
            const char *brackets = strrchr(array->name, ']');
            kernlift_append_element(text, array->table, row->slot);
            kernlift_append(text, "%s", brackets ? brackets + 1 : "");
            kernlift_append_subscripts(text, array, index);
            return;
        }
    }
    kernlift_append(text, "%s", array->name);
    kernlift_append_subscripts(text, array, kernlift_index(array, array->base, address));
}

#endif
