/* kernlift runtime: a call's arrays and results as they are declared, and its messages. */
#ifndef KERNLIFT_ARRAYS_H
#define KERNLIFT_ARRAYS_H

#include "../include/launcher.h"
#include "intervals.h"
#include "settings.h"
#include "spares.h"
#include "summary.h"

static inline int kernlift_is_split(const kernlift_call *call) {
    return call->parts.stage == KERNLIFT_FITTING || call->parts.stage == KERNLIFT_IN_PARTS;
}

static inline int kernlift_is_spread(const kernlift_call *call) { return call->parts.stage >= KERNLIFT_PLACING; }

KERNLIFT_PRINTF(2, 3) static inline void kernlift_trace(const kernlift_call *call, const char *format, ...) {
    char line[3 * KERNLIFT_REASON_SIZE];
    va_list values;
    if (call->trace != KERNLIFT_TRACE_LINES) return;
    /* Printing to stderr directly takes more stack than a small thread has. */
    snprintf(line, KERNLIFT_REASON_SIZE, "kernlift: %s: ", call->name);
    va_start(values, format);
    vsnprintf(line + strlen(line), 2 * KERNLIFT_REASON_SIZE - 1, format, values);
    va_end(values);
    fputs(strcat(line, "\n"), stderr);
}

/* `column` is KERNLIFT_TO_DEVICE or KERNLIFT_TO_HOST. */
static inline void kernlift_trace_copy(const kernlift_call *call, const char *array, int column, size_t size) {
    kernlift_trace(call, "copy %s to the %s: %llu bytes", array, column == KERNLIFT_TO_HOST ? "host" : "device", (unsigned long long)size);
    kernlift_count_copy(call, array, column, size);
    if (call->block) call->block->account.moved += (double)size;
}

#define KERNLIFT_NO_ITERATIONS "the loop has no iterations"

static inline void kernlift_trace_fallback(const kernlift_call *call, const char *reason) {
    kernlift_trace(call, "fallback: %s", reason);
    if (kernlift_is_summing(call) && strcmp(reason, KERNLIFT_NO_ITERATIONS) != 0) kernlift_count_for_call(call, KERNLIFT_FALLBACKS, 1, reason);
}

KERNLIFT_API int kernlift_fail(kernlift_call *call, const char *format, ...) {
    va_list values;
    if (call->failed) return 0;
    call->failed = 1;
    va_start(values, format);
    vsnprintf(call->reason, sizeof call->reason, format, values);
    va_end(values);
    return 0;
}

KERNLIFT_API int kernlift_fail_check(kernlift_call *call, const char *condition) {
    const char *const cast = "(long long)";
    char shown[KERNLIFT_REASON_SIZE];
    size_t length = 0;
    while (*condition && length + 1 < sizeof shown) {
        if (strncmp(condition, cast, strlen(cast)) == 0)
            condition += strlen(cast) + (condition[strlen(cast)] == ' ');
        else
            shown[length++] = *condition++;
    }
    shown[length] = '\0';
    return kernlift_fail(call, "the check `%s` failed", shown);
}

/* The back ends define this. It makes the program's own device current, before a thread returns to its code. */
static inline void kernlift_device_leave(void);

/* For when a device may have come to hold more. */
static inline void kernlift_end_loans(kernlift_block *block) { memset(block->lent, 0, sizeof block->lent); }

/* Gives the program's thread back what it had when the call was reset. */
static inline void kernlift_restore_thread(kernlift_call *call) {
    if (call->block) kernlift_end_loans(call->block);
    kernlift_device_leave();
    errno = call->saved_errno;
    kernlift_restore_caller(&call->caller);
}

/* Why a device would not compute as the calling thread does, or NULL. */
static inline const char *kernlift_objection_to_modes(const kernlift_call *call, int exactness) {
    const int deviations = exactness == KERNLIFT_INTEGRAL ? 0 : kernlift_deviations(call->caller.floats);
    if (deviations & KERNLIFT_ROUNDS_OTHERWISE) return "the rounding mode or precision is not the default";
    if (deviations & KERNLIFT_TRAPS) return "the program traps on floating-point exceptions";
    if ((deviations & KERNLIFT_FLUSHES) && exactness != KERNLIFT_RELAXED && !call->unit.is_fast_math)
        return "the program flushes denormals to zero";
    return NULL;
}

KERNLIFT_API void *kernlift_grow(kernlift_call *call, void *list, size_t *capacity, size_t item_size) {
    const size_t larger = *capacity ? 2 * *capacity : 8;
    list = kernlift_allocated(call, larger > SIZE_MAX / 2 / item_size ? NULL : realloc(list, larger * item_size));
    if (list) *capacity = larger;
    return list;
}

KERNLIFT_API void kernlift_declare(kernlift_call *call, kernlift_array *array, const char *name,
                                   const volatile void *base, size_t element_size, int direction,
                                   const char *layout) {
    kernlift_array **last = &call->arrays;
    memset(array, 0, sizeof *array);
    array->call = call;
    array->name = name;
    array->layout = layout;
    array->base = (uintptr_t)base;
    array->element_size = element_size;
    array->direction = direction & ~KERNLIFT_BOUNDED;
    array->checked = array->has_checks = (direction & KERNLIFT_CHECKED) != 0;
    array->is_bounded = (direction & KERNLIFT_BOUNDED) == KERNLIFT_BOUNDED;
    array->is_output = direction == KERNLIFT_OUT;
    array->copies = 1;
    kernlift_begin_noting(array);
    if (element_size == 0) kernlift_fail(call, "the elements of %s are empty", name);
    while (*last) last = &(*last)->next;
    *last = array;
    call->array_count++;
}

/* The bytes of the elements [first, end) that lie in the call's whole range. */
static inline kernlift_interval kernlift_bytes_of(const kernlift_array *array, long long first, long long end) {
    first = kernlift_max(first, array->part.whole_first);
    end = kernlift_max(first, kernlift_min(end, array->part.whole_end));
    return kernlift_interval_at(array->base + (uintptr_t)first * array->element_size, (size_t)(end - first) * array->element_size);
}

KERNLIFT_API void kernlift_narrow(kernlift_array *array, long long first, long long end) {
    array->part.slides = 1;
    if (first < end) kernlift_extend(&array->part.first, &array->part.end, first, end);
    if (kernlift_is_spread(array->call)) kernlift_add_interval(&array->part.used, kernlift_bytes_of(array, first, end));
}

/* Finds where the elements [first, end) behind `base` lie. Fails the call if they cannot exist. */
static inline int kernlift_locate(const kernlift_array *array, uintptr_t base, long long first, long long end,
                                  uintptr_t *start, size_t *size) {
    const long long limit = (long long)(SIZE_MAX / 8 / array->element_size);
    *start = base + (uintptr_t)first * array->element_size;
    *size = ((size_t)end - (size_t)first) * array->element_size;
    if (!base) return kernlift_fail(array->call, "%s is a null pointer", array->name);
#ifdef KERNLIFT_EXISTS
    if (!KERNLIFT_EXISTS(base, first, end, array->element_size))
        return kernlift_fail(array->call, "an index into %s %s", array->name, KERNLIFT_MISSING(base));
#endif
    if (first < -limit || end > limit || (first < 0) != (*start < base) || *start + *size < *start)
        return kernlift_fail(array->call, "the range of %s, %lld to %lld, is too large", array->name, first, end);
    return 1;
}

KERNLIFT_API void kernlift_result(kernlift_call *call, const char *name, const volatile void *address,
                                  const void *value, size_t size, const char *layout) {
    kernlift_scalar *scalar;
    if (size > sizeof scalar->value) kernlift_fail(call, "%s is too large for a result", name);
    if (!kernlift_ok(call) || size > sizeof scalar->value) return;
    if (call->scalar_count == call->scalar_capacity) {
        void *larger = kernlift_grow(call, call->scalars, &call->scalar_capacity, sizeof *scalar);
        if (!larger) return;
        call->scalars = (kernlift_scalar *)larger;
    }
    scalar = &call->scalars[call->scalar_count++];
    scalar->name = name;
    scalar->layout = layout;
    scalar->address = (uintptr_t)address;
    scalar->size = size;
    memcpy(scalar->value, value, size);
}

/* Whether a word is in some lines, with NULL after the last. */
static inline int kernlift_source_has(const char *const *lines, const char *word) {
    while (*lines && !strstr(*lines, word)) lines++;
    return *lines != NULL;
}

static inline int kernlift_is_watched(const kernlift_array *array) {
    return array->direction == KERNLIFT_WATCH || array->direction == KERNLIFT_WATCH_WRITTEN;
}

/* Frees what an array owns on the host. */
static inline void kernlift_free_array(kernlift_array *array) {
    free(array->host.segments);
    kernlift_free_staging(array->host.snapshot);
    kernlift_free_staging(array->host.staged);
    free(array->rows.items);
    free(array->certain.rows);
    kernlift_clear(&array->part.used);
    kernlift_clear(&array->part.written);
    kernlift_sparse_free(&array->inspected.accesses);
    kernlift_sparse_free(&array->rows.by_slot);
    kernlift_sparse_free(&array->rows.occupied);
}

#endif
