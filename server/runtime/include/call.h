/* kernlift runtime: one call of a launcher, and the arrays that it declares.
 *
 * Errors are sticky. After the first one every function does nothing, and kernlift_finish tells the
 * caller to run the original loop. Only a kernel that works in place makes that impossible.
 * Counts and indices are in elements, relative to an array's base, and may be negative. */
#ifndef KERNLIFT_CALL_H
#define KERNLIFT_CALL_H

#include "caller.h"
#include "intervals.h"
#include "sparse.h"

/* Threads in a work group. */
#ifndef KERNLIFT_GROUP
#define KERNLIFT_GROUP 128
#endif
#define KERNLIFT_MAX_COLUMNS 8
#define KERNLIFT_MAX_PENDING 64
/* A launcher's formulas are exact for 64-bit values up to this size, and it declines larger ones. */
#define KERNLIFT_HUGE (1LL << 60)

/* How the kernel's results compare with the loop's. */
enum {
    KERNLIFT_INEXACT,
    KERNLIFT_EXACT,    /* bit for bit, in the default floating-point modes */
    KERNLIFT_INTEGRAL, /* in any modes, as it only moves floating-point numbers if it has any */
    KERNLIFT_RELAXED   /* inexact, and with the setting fast-math */
};

/* What the loop does with an array. */
enum {
    KERNLIFT_IN,            /* only reads it */
    KERNLIFT_OUT,           /* overwrites every element and reads none */
    KERNLIFT_INOUT,         /* reads it and overwrites every element */
    KERNLIFT_UPDATE,        /* may write any part; only what changed is written back */
    KERNLIFT_WATCH,         /* reads it, but it is not copied: for the overlap check only */
    KERNLIFT_WATCH_WRITTEN, /* writes it, but it is not copied */
    KERNLIFT_PARTIALS,      /* nothing: it holds each work group's share of the reductions */
    KERNLIFT_CHECKED = 16   /* added to a direction: the kernel reports accesses outside the range */
};

/* A run of host bytes, and its place in an array's device buffer. */
typedef struct {
    uintptr_t host;
    size_t offset, size;
} kernlift_segment;

/* The elements [first, end) behind one row pointer. */
typedef struct {
    uintptr_t slot, pointer; /* where the pointer is stored, and its value */
    long long first, end;
    uintptr_t start; /* the address of element `first` */
    intptr_t offset; /* what stands for the pointer on the device */
} kernlift_row;

typedef struct kernlift_array {
    long long first, end; /* the range in use; both 0 while it is empty */
    void *buffer;         /* on the device; starts at element `origin` */
    long long origin;
    size_t allocated;               /* the size of a buffer of its own */
    int in_place;                   /* the buffer is the host's memory, or a window */
    int is_borrowed;                /* the buffer is that of another array, whose range holds this one's */
    struct kernlift_window *window; /* of the block */
    void *misses;         /* on the device; the lowest and highest index that a checked access missed */

    struct kernlift_call *call;
    struct kernlift_array *next;
    const char *name, *layout;
    uintptr_t base;
    size_t element_size;
    int direction, checked;
    int is_by_row; /* partial results, one for each row of a wavefront */
    int slides;    /* each part of the iterations has its own range, which these hold */
    int is_output; /* the loop overwrites it without reading */
    int is_inspected; /* the inspection reads it */
    long long part_first, part_end, whole_first, whole_end;
    kernlift_intervals part_used, part_written; /* on several devices, more closely than that range */
    long long pitch, first_column, end_column;  /* and of those only these columns, if the pitch is set */
    long long copies;
    long long columns[KERNLIFT_MAX_COLUMNS];
    int column_count;

    kernlift_segment *segments; /* in address order; one for a plain array */
    size_t segment_count;
    size_t size;             /* of the range, in bytes */
    unsigned char *snapshot; /* what was uploaded, for KERNLIFT_UPDATE */
    unsigned char *staged;   /* what was downloaded */

    uintptr_t lowest, highest; /* of the addresses that have been skimmed */
    kernlift_sparse claims;
    long long first_claimant;

    struct kernlift_array *table; /* for rows: the array that holds their pointers */
    kernlift_row *rows;
    size_t row_count, row_capacity;
    kernlift_sparse row_of_slot;
    int is_mapped;           /* a wary inspection keeps `occupied` for these rows, which are written */
    kernlift_sparse occupied; /* a bit for each byte that lies in one of them */

    struct kernlift_undo_log *undo_log; /* of what the parts of a split loop store, if they may be taken back */
} kernlift_array;

/* A value for one of the user's variables. */
typedef struct {
    const char *name, *layout;
    uintptr_t address;
    size_t size;
    unsigned char value[16];
} kernlift_scalar;

/* The partial results of a part, which are still on its device. */
typedef struct {
    void *buffer;
    size_t size, allocated;
    int device;
} kernlift_waiting;

/* The stages of a call that may be launched in parts. It tries the whole first. For one device it then looks for a length
 * at which all parts fit, and runs those. For several it gives each part its data, and then launches them all. */
enum { KERNLIFT_UNDIVIDED, KERNLIFT_WHOLE, KERNLIFT_FITTING, KERNLIFT_IN_PARTS, KERNLIFT_PLACING, KERNLIFT_LAUNCHING };

/* How far a call has come that may be launched in parts (parts.h). */
typedef struct {
    int stage;
    long long count;        /* of all iterations */
    long long from, length; /* of the current part */
    int is_too_large;       /* the current part does not fit */
    int has_stored;         /* a part has changed what the loop would read */
    unsigned char *partials; /* of the parts so far */
    size_t partials_size;

    /* On several devices (spread.h). Positions are in bytes, along the dimension that is distributed. */
    int may_spread, has_made_room;
    struct kernlift_distribution *owner; /* that of the array whose elements the iterations go with, or NULL */
    long long position, stride;          /* of the first iteration's element, and from one to the next */
    kernlift_waiting *waiting;
    size_t waiting_count, waiting_capacity;
} kernlift_parts;

typedef struct kernlift_call {
    const char *name;
    const char *launcher; /* the generated function, whose name tells apart kernels of one name */
    int failed, launched, downloaded, rounds;
    int measured;  /* the ranges are all that the loop touches */
    int retracts;  /* the launcher may decline after its kernel has run */
    int insists;   /* it uses the device whether that pays or not */
    int defers;    /* a launch need not be waited for */
    int enqueued;  /* a kernel may have run */
    int device;    /* the one of the team that it is working with */
    int needs;     /* what its kernel needs from an OpenCL device, if that is known */
    int flushes;   /* its thread flushes denormals to zero */
    int is_driven; /* it is on the drivers' thread */
    kernlift_caller caller;
    kernlift_cleanup cleanup; /* of a block */
    int trace, saved_errno, array_count, pending_count;
    double work;
    double private_size; /* the bytes of each thread's arrays, if they are many */
    long long launches;
    const char *objection;        /* why it does not start */
    struct kernlift_block *block; /* of which it is a step */
    kernlift_array *arrays;
    kernlift_parts parts;
    struct kernlift_memo *memo; /* of the inspection that is under way */
    double launch_started;      /* while it is being tuned */
    const char *freedom;        /* what tuning can choose about its last launch */
    kernlift_scalar *scalars;
    size_t scalar_count, scalar_capacity;
    struct kernlift_trial *trial; /* set while the call is being verified */
    double setup_seconds;         /* of such a call, spent on start-up and compilation */
    char reason[KERNLIFT_REASON_SIZE];
    void *pending[KERNLIFT_MAX_PENDING]; /* the events of kernels that have not been waited for */
} kernlift_call;

static inline long long kernlift_min(long long a, long long b) { return a < b ? a : b; }
static inline long long kernlift_max(long long a, long long b) { return a > b ? a : b; }

/* Division that rounds down, for b > 0. */
static inline long long kernlift_floor_div(long long a, long long b) { return a / b - (a % b < 0); }

/* Division that rounds up, for b > 0. */
static inline long long kernlift_ceil_div(long long a, long long b) { return a / b + (a % b > 0); }

/* Takes the values of [*low, *high] from each end in turn. */
static inline long long kernlift_outside_in(long long *low, long long *high) {
    return (*high ^ *low) & 1 ? (*high)-- : (*low)++;
}

static inline int kernlift_ok(const kernlift_call *call) { return !call->failed; }

static inline int kernlift_is_split(const kernlift_call *call) {
    return call->parts.stage == KERNLIFT_FITTING || call->parts.stage == KERNLIFT_IN_PARTS;
}

static inline int kernlift_is_spread(const kernlift_call *call) { return call->parts.stage >= KERNLIFT_PLACING; }

KERNLIFT_PRINTF(2, 3) static inline void kernlift_trace(const kernlift_call *call, const char *format, ...) {
    char line[3 * KERNLIFT_REASON_SIZE];
    va_list values;
    if (!call->trace) return;
    /* Printing to stderr directly takes more stack than a small thread has. */
    snprintf(line, KERNLIFT_REASON_SIZE, "kernlift: %s: ", call->name);
    va_start(values, format);
    vsnprintf(line + strlen(line), 2 * KERNLIFT_REASON_SIZE - 1, format, values);
    va_end(values);
    fputs(strcat(line, "\n"), stderr);
}

/* Gives up on the device for this call. The first reason is kept. Returns 0. */
KERNLIFT_PRINTF(2, 3) static inline int kernlift_fail(kernlift_call *call, const char *format, ...) {
    va_list values;
    if (call->failed) return 0;
    call->failed = 1;
    va_start(values, format);
    vsnprintf(call->reason, sizeof call->reason, format, values);
    va_end(values);
    return 0;
}

/* Gives the program's thread back what it had when the call was reset. */
static inline void kernlift_yield(kernlift_call *call) {
    errno = call->saved_errno;
    kernlift_restore_caller(&call->caller);
}

/* Why a device would not compute as the calling thread does, or NULL. */
static inline const char *kernlift_objection_to_modes(const kernlift_call *call, int exactness) {
    const int deviations = exactness == KERNLIFT_INTEGRAL ? 0 : kernlift_deviations(call->caller.floats);
    if (deviations & KERNLIFT_ROUNDS_OTHERWISE) return "the rounding mode or precision is not the default";
    if (deviations & KERNLIFT_TRAPS) return "the program traps on floating-point exceptions";
    if ((deviations & KERNLIFT_FLUSHES) && exactness != KERNLIFT_RELAXED && !kernlift_is_fast_math_program())
        return "the program flushes denormals to zero";
    return NULL;
}

/* Fails the call unless a condition holds. Returns whether the call is still good. */
static inline int kernlift_require(kernlift_call *call, int holds, const char *condition) {
    return holds ? kernlift_ok(call) : kernlift_fail(call, "the check `%s` failed", condition);
}

/* Passes on the result of an allocation, and fails the call if there is none. */
static inline void *kernlift_allocated(kernlift_call *call, void *memory) {
    if (!memory) kernlift_fail(call, "the host is out of memory");
    return memory;
}

/* Enlarges a full list. Returns NULL, leaving the list as it was, if that fails. */
static inline void *kernlift_grow(kernlift_call *call, void *list, size_t *capacity, size_t item_size) {
    const size_t larger = *capacity ? 2 * *capacity : 8;
    list = kernlift_allocated(call, larger > SIZE_MAX / 2 / item_size ? NULL : realloc(list, larger * item_size));
    if (list) *capacity = larger;
    return list;
}

/* Adds an array, with an empty range, to the call. `layout` describes an element for verification:
 * a scalar such as "f4", "i8" or "u1", or a struct's leaves as in "mass:f8@0 position:f8@8*3". */
static inline void kernlift_declare(kernlift_call *call, kernlift_array *array, const char *name,
                                    const volatile void *base, size_t element_size, int direction,
                                    const char *layout) {
    kernlift_array **last = &call->arrays;
    memset(array, 0, sizeof *array);
    array->call = call;
    array->name = name;
    array->layout = layout;
    array->base = (uintptr_t)base;
    array->element_size = element_size;
    array->direction = direction & ~KERNLIFT_CHECKED;
    array->checked = (direction & KERNLIFT_CHECKED) != 0;
    array->is_output = direction == KERNLIFT_OUT;
    array->copies = 1;
    array->lowest = UINTPTR_MAX;
    if (element_size == 0) kernlift_fail(call, "the elements of %s are empty", name);
    while (*last) last = &(*last)->next;
    *last = array;
    call->array_count++;
}

/* Gives the length of an inner dimension, outermost first, so that messages can say C[3][5]. */
static inline void kernlift_columns(kernlift_array *array, long long count) {
    if (count > 0 && array->column_count < KERNLIFT_MAX_COLUMNS) array->columns[array->column_count++] = count;
}

/* Gives a scratch array consecutive copies on the device. The last one stands for the host's. */
static inline void kernlift_replicate(kernlift_array *array, long long copies) {
    array->copies = kernlift_max(copies, 1);
}

/* Widens the range [*low, *high) to hold [first, end), which is not empty. */
static inline void kernlift_extend(long long *low, long long *high, long long first, long long end) {
    const int empty = *low == *high;
    if (empty || first < *low) *low = first;
    if (empty || end > *high) *high = end;
}

/* Widens the array's range to hold [first, end). */
static inline void kernlift_cover(kernlift_array *array, long long first, long long end) {
    if (first < end) kernlift_extend(&array->first, &array->end, first, end);
}

/* The bytes of the elements [first, end) that lie in the call's whole range. */
static inline kernlift_interval kernlift_bytes_of(const kernlift_array *array, long long first, long long end) {
    first = kernlift_max(first, array->whole_first);
    end = kernlift_max(first, kernlift_min(end, array->whole_end));
    return kernlift_interval_at(array->base + (uintptr_t)first * array->element_size, (size_t)(end - first) * array->element_size);
}

/* Says that the current part of the iterations may touch [first, end), and besides that only what other such calls name. */
static inline void kernlift_narrow(kernlift_array *array, long long first, long long end) {
    array->slides = 1;
    if (first < end) kernlift_extend(&array->part_first, &array->part_end, first, end);
    if (kernlift_is_spread(array->call)) kernlift_add_interval(&array->part_used, kernlift_bytes_of(array, first, end));
}

/* Adds a scalar that is not copied, but that a pointer of the loop's may lead to. */
static inline void kernlift_watch(kernlift_call *call, kernlift_array *array, const char *name,
                                  const volatile void *address, size_t size, int direction) {
    kernlift_declare(call, array, name, address, size, direction, NULL);
    kernlift_cover(array, 0, 1);
}

/* Whether [first, end) is empty or lies within the array's range. */
static inline int kernlift_covers(const kernlift_array *array, long long first, long long end) {
    return end <= first || (array->first <= first && end <= array->end);
}

/* Narrows the array's range to its part within [first, end). */
static inline void kernlift_clip(kernlift_array *array, long long first, long long end) {
    array->first = kernlift_max(array->first, first);
    array->end = kernlift_min(array->end, end);
    if (array->end <= array->first) array->first = array->end = 0;
}

/* The index, counted from `base`, of the element that holds an address. */
static inline long long kernlift_index(const kernlift_array *array, uintptr_t base, uintptr_t address) {
    const long long bytes = (intptr_t)(address - base), size = (long long)array->element_size;
    /* Dividing by a constant is many times quicker. */
    return size == 4 ? kernlift_floor_div(bytes, 4) : size == 8 ? kernlift_floor_div(bytes, 8) : kernlift_floor_div(bytes, size);
}

/* Widens the array's range to the element that holds an address, and returns the address. */
static inline void *kernlift_touch(kernlift_array *array, const volatile void *address) {
    if (kernlift_ok(array->call)) {
        const long long index = kernlift_index(array, array->base, (uintptr_t)address);
        kernlift_cover(array, index, index + (index < LLONG_MAX));
    }
    return (void *)(uintptr_t)address;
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
        return kernlift_fail(array->call, "an index into %s is out of bounds", array->name);
#endif
    if (first < -limit || end > limit || (first < 0) != (*start < base) || *start + *size < *start)
        return kernlift_fail(array->call, "the range of %s, %lld to %lld, is too large", array->name, first, end);
    return 1;
}

/* Notes a value that kernlift_finish stores in one of the user's variables if all goes well. */
static inline void kernlift_result(kernlift_call *call, const char *name, const volatile void *address,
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

static inline int kernlift_is_written(const kernlift_array *array) {
    return array->direction != KERNLIFT_IN && array->direction != KERNLIFT_WATCH;
}

static inline int kernlift_is_watched(const kernlift_array *array) {
    return array->direction == KERNLIFT_WATCH || array->direction == KERNLIFT_WATCH_WRITTEN;
}

/* Frees what an array owns on the host. */
static inline void kernlift_free_array(kernlift_array *array) {
    free(array->segments);
    free(array->snapshot);
    free(array->staged);
    free(array->rows);
    kernlift_clear(&array->part_used);
    kernlift_clear(&array->part_written);
    kernlift_sparse_free(&array->claims);
    kernlift_sparse_free(&array->row_of_slot);
    kernlift_sparse_free(&array->occupied);
}

#endif
