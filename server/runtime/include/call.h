/* kernlift runtime: one call of a launcher, and the arrays that it declares.
 *
 * Errors are sticky. After the first one every function does nothing, and kernlift_finish tells the
 * caller to run the original loop. Only a kernel that works in place makes that impossible.
 * Counts and indices are in elements, relative to an array's base, and may be negative. */
#ifndef KERNLIFT_CALL_H
#define KERNLIFT_CALL_H

#include "caller.h"
#include "sparse.h"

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
    KERNLIFT_CHECKED = 16,  /* added to a direction: the kernel reports accesses outside the range */
    KERNLIFT_BOUNDED = 48   /* the same, and there are none once the range holds all that is possible */
};

/* How the threads come by their slices of a work area. Where the host has the array, that is the first slice. */
enum {
    KERNLIFT_SLICED = 1, /* each fills its own */
    KERNLIFT_PREFILLED,  /* each starts as the host's is */
    KERNLIFT_OVERLAID,   /* each has a map of what it has written behind it, and the last to write a byte decides it */
    KERNLIFT_MAPPED,     /* each has such a map, and nothing comes back */
    KERNLIFT_ALLOCATED   /* the iterations allocate it, so that the host has none */
};

typedef struct {
    uintptr_t start, end;
} kernlift_interval;

/* In order, with a gap between each two. A set of all zero bytes is empty. */
typedef struct {
    kernlift_interval *items;
    int count, capacity;
} kernlift_intervals;

static inline kernlift_interval kernlift_interval_at(uintptr_t start, size_t size) {
    const kernlift_interval interval = {start, start + size};
    return interval;
}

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

/* Where an array lies on the device. */
typedef struct {
    void *buffer; /* starts at element `origin` */
    long long origin;
    long long first, end;           /* what a checked access may touch */
    size_t allocated;               /* the size of a buffer of its own */
    int in_place;                   /* the buffer is the host's memory, or a window */
    int is_borrowed;                /* the buffer is the block's, or that of another array whose range holds this one's */
    struct kernlift_window *window; /* of the block */
    void *misses;                   /* a buffer with the lowest and highest index that a checked access missed, and a spare element */
    void *before;                   /* a copy of its part of the window, while the launch may be in vain */
} kernlift_placement;

/* What the device has of a checked array from the round before. */
typedef struct {
    void *buffer;
    kernlift_interval range;
} kernlift_narrower;

/* The host's bytes that belong to an array, and their copies on the way to the device and back. */
typedef struct {
    kernlift_segment *segments; /* in address order; one for a plain array */
    size_t segment_count;
    size_t size;             /* of them all */
    unsigned char *snapshot; /* what was uploaded, for KERNLIFT_UPDATE */
    unsigned char *before;   /* what a kernel changes in place, while the launch may be in vain */
    unsigned char *staged;   /* what was downloaded */
    unsigned char *image;    /* of a table, with offsets, if a memo of rows has that */
} kernlift_staging;

/* What the current part of the iterations uses of an array, in a call that is split or spread. */
typedef struct {
    int slides;                                /* each part has a range of its own */
    long long first, end;                      /* that range */
    long long whole_first, whole_end;          /* that of all the iterations */
    kernlift_intervals used, written;          /* on several devices, more closely than the range */
    long long pitch, first_column, end_column; /* and of those only these columns, if the pitch is set */
    struct kernlift_undo_log *undo_log;        /* of what the parts store, if they may be taken back */
} kernlift_partition;

/* The extremes of the addresses and subscripts that a quick inspection has noted, and that are not part of the range yet. */
typedef struct {
    uintptr_t lowest, highest;
    int least, most;
    unsigned least_unsigned, most_unsigned;
} kernlift_noted;

/* What the inspector has found out about an array, besides its range. */
typedef struct {
    int is_read;               /* by the inspector itself */
    int is_unasked;            /* which does not fetch each value that it reads */
    kernlift_noted noted;
    kernlift_sparse accesses;  /* for each element, the first iteration to use it (conflicts.h) */
    long long first_iteration; /* from which those are counted */
    long long owners, owned_before, owned_end; /* the iterations that have a stretch so far, and where those before the last end, and all */
} kernlift_inspected;

/* The rows of an array that lies behind pointers. */
typedef struct {
    kernlift_row *items;
    size_t count, capacity;
    kernlift_sparse by_slot;  /* a row's position plus one */
    int coincide;             /* they are only read, and other rows of the call stand for them in the check for overlaps */
    int are_staggered;        /* some do not lie a whole number of elements apart */
    int are_recalled;         /* with their segments and offsets, which all belong to the call's memo of rows */
    size_t shortest;          /* the size of the smallest */
    int is_mapped;            /* a guarded inspection keeps `occupied`, as the rows are written */
    kernlift_sparse occupied; /* a bit for each byte that lies in one of them */
} kernlift_row_set;

/* An array's range or rows as they were at some time. */
typedef struct {
    long long first, end;
    kernlift_row *rows;
    size_t row_count;
} kernlift_certain;

/* The lengths of an array's inner dimensions, for messages. */
typedef struct {
    long long lengths[KERNLIFT_MAX_COLUMNS];
    int count;
} kernlift_dimensions;

typedef struct kernlift_array {
    struct kernlift_call *call;
    struct kernlift_array *next;
    const char *name, *layout;
    uintptr_t base;
    size_t element_size;
    long long first, end; /* the range in use; both 0 while it is empty */
    int direction;
    int has_checks, is_bounded;   /* as it is declared */
    int checked;                  /* those checks may miss, and the range is then widened */
    int is_loose, roams;          /* see unmeasured.h */
    int is_put_back;              /* from a copy on the host, if the launch is in vain */
    int is_output;                /* the loop overwrites it without reading */
    int is_backed_up;             /* as the launch may be taken back */
    int is_by_row;                /* partial results, one for each row of a wavefront */
    int has_total;                /* partial results, which a second kernel can combine */
    void (*total)(void *, long long); /* what launches that, in CUDA */
    long long copies;             /* on the device, of a privatised array */
    int sharing;                  /* how those are slices for threads, or 0 if they are for iterations */
    int fills_copies;             /* each starts as the host's is */
    struct kernlift_array *table; /* for rows: the array that holds their pointers */

    kernlift_dimensions inner;
    kernlift_certain certain; /* what the loop surely touches, while the range holds all that it may */
    kernlift_inspected inspected;
    kernlift_row_set rows;
    kernlift_partition part;
    kernlift_staging host;
    kernlift_placement device;
    kernlift_narrower narrower;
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
    int may_spread, has_retried;
    struct kernlift_distribution *owner; /* that of the array whose elements the iterations go with, or NULL */
    long long position, stride;          /* of the first iteration's element, and from one to the next */
    kernlift_waiting *waiting;
    size_t waiting_count, waiting_capacity;
} kernlift_parts;

/* What the macros and the flags of a kernel's file say, which the library cannot see. */
typedef struct {
    int group;       /* KERNLIFT_GROUP */
    double min_work; /* KERNLIFT_MIN_WORK */
    int is_synced;   /* KERNLIFT_SYNCED */
    int is_fast_math;
    const char *source, *manifest; /* of the guard that the thread has come through, or NULL */
    struct kernlift_code *code;    /* for CUDA, whether the devices can run the file's kernels */
} kernlift_unit;

/* A call's time on one side, which is being taken (timings.h). */
typedef struct {
    struct kernlift_timing *timing; /* NULL once it has ended */
    struct kernlift_ledger *ledger; /* towards whose run it counts, or NULL */
    int side;
    int is_queued; /* a kernel runs across its start or its end, so that it says nothing by itself */
    double work, started, in_launcher;
    double saved; /* unless it is 0, how many seconds more the CPU is guessed to take */
} kernlift_lap;

/* What `auto` keeps about a call. */
typedef struct {
    int is_exact;                       /* either side gives the same results */
    int is_deferred;                    /* its objection waits until it has found its ranges */
    int may_queue;                      /* this step need not be timed */
    int breaks_queue;                   /* it has had to wait for earlier ones, so as to be timed */
    struct kernlift_timing *introduces; /* the launcher whose kernel it has to name before that, or NULL */
    double builder_seconds;             /* of loops, if a child should build that kernel now */
    kernlift_lap *lap;
    double began_at, checked_at, earlier_busy;
    double bytes;        /* of its arrays, there and back */
    const char *refusal; /* a limit that it has missed once its ranges or threads were known */
} kernlift_decision;

typedef struct kernlift_call {
    const char *name;
    const char *launcher; /* the generated function, whose name tells apart kernels of one name */
    kernlift_unit unit;
    int failed, launched, downloaded, rounds;
    int is_exact;  /* its kernel computes just what is written */
    int measured;  /* the ranges are all that the loop touches */
    int may_roll_back;  /* the launcher may decline after its kernel has run */
    int is_taken_back;  /* and it has */
    int roams;     /* as one of its arrays does, for want of any rounds */
    int lets_roam, may_mislead; /* see kernlift_let_roam */
    int is_risky;  /* a watchdog may end its kernel */
    int is_forced;   /* it uses the device whether that pays or not */
    int defers;    /* a launch need not be waited for */
    int queues;    /* its kernel works in the host's memory, and may be queued behind those of earlier steps */
    int enqueued;  /* a kernel may have run */
    int device;    /* the one of the chosen devices that it is working with */
    int needs;     /* what its kernel needs from an OpenCL device, if that is known */
    int flushes;   /* its thread flushes denormals to zero */
    int is_driven; /* it is on the drivers' thread */
    kernlift_caller caller;
    kernlift_cleanup cleanup; /* of a block */
    int trace, saved_errno, array_count, pending_count;
    double work;
    int has_busy_atomics;
    double private_size; /* the bytes of each thread's arrays, if they are many */
    long long launches;
    long long iterations, most_threads; /* of a kernel with slices of work areas */
    const char *objection;        /* why it does not start */
    kernlift_decision decision;
    struct kernlift_block *block; /* of which it is a step */
    struct kernlift_flag *flag;   /* if threads may come to a rare path */
    kernlift_array *arrays;
    struct kernlift_binding *bindings; /* which hold those of its table */
    kernlift_parts parts;
    struct kernlift_memo *memo; /* of the inspection that is under way */
    struct kernlift_row_memo *row_memo;
    int are_apart;              /* its arrays, as that memo says */
    const char *const *source;  /* the lines of a generated OpenCL kernel */
    double launch_started;      /* while it is being tuned */
    const char *freedom;        /* what tuning can choose about its last launch */
    int may_unroll;             /* and whether also how its loops are unrolled */
    kernlift_scalar *scalars;
    size_t scalar_count, scalar_capacity;
    struct kernlift_verification *verification; /* set while the call is being verified */
    double setup_seconds;         /* spent on start-up and compilation */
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

/* Gives up on the device for this call. The first reason is kept. Returns 0. */
KERNLIFT_PRINTF(2, 3) KERNLIFT_API int kernlift_fail(kernlift_call *call, const char *format, ...)
    KERNLIFT_SYMBOL(fail);

/* Fails the call, and names a condition without its casts to long long. Returns 0. */
KERNLIFT_API int kernlift_fail_check(kernlift_call *call, const char *condition) KERNLIFT_SYMBOL(fail_check);

/* Fails the call unless a condition holds. Returns whether the call is still good. */
static inline int kernlift_require(kernlift_call *call, int holds, const char *condition) {
    return holds ? kernlift_ok(call) : kernlift_fail_check(call, condition);
}

#define KERNLIFT_REQUIRE(call, ...) kernlift_require(call, !!(__VA_ARGS__), #__VA_ARGS__)

/* Passes on the result of an allocation, and fails the call if there is none. */
static inline void *kernlift_allocated(kernlift_call *call, void *memory) {
    if (!memory) kernlift_fail(call, "the host is out of memory");
    return memory;
}

/* Enlarges a full list. Returns NULL, leaving the list as it was, if that fails. */
KERNLIFT_API void *kernlift_grow(kernlift_call *call, void *list, size_t *capacity, size_t item_size)
    KERNLIFT_SYMBOL(grow);

/* Adds an array, with an empty range, to the call. `layout` describes an element for verification:
 * a scalar such as "f4", "i8" or "u1", or a struct's leaves as in "mass:f8@0 position:f8@8*3". */
KERNLIFT_API void kernlift_declare(kernlift_call *call, kernlift_array *array, const char *name,
                                   const volatile void *base, size_t element_size, int direction, const char *layout) KERNLIFT_SYMBOL(declare);

/* Gives the length of an inner dimension, outermost first, so that messages can say C[3][5]. */
static inline void kernlift_columns(kernlift_array *array, long long count) {
    if (count > 0 && array->inner.count < KERNLIFT_MAX_COLUMNS) array->inner.lengths[array->inner.count++] = count;
}

/* Gives a scratch array consecutive copies on the device. The last one stands for the host's. */
static inline void kernlift_replicate(kernlift_array *array, long long copies) {
    array->copies = kernlift_max(copies, 1);
}

/* The same for one of which the iterations also read elements that they leave alone. */
static inline void kernlift_replicate_contents(kernlift_array *array, long long copies) {
    kernlift_replicate(array, copies);
    array->fills_copies = 1;
}

/* Gives each thread of a kernel with this many `iterations` a slice of a work area. */
static inline void kernlift_slice(kernlift_array *array, int sharing, long long iterations) {
    array->sharing = sharing;
    array->fills_copies = sharing == KERNLIFT_PREFILLED;
    array->copies = 2;
    array->call->iterations = iterations;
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

/* Says that the current part of the iterations may touch [first, end), and besides that only what other such calls name. */
KERNLIFT_API void kernlift_narrow(kernlift_array *array, long long first, long long end) KERNLIFT_SYMBOL(narrow);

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

/* Notes a value that kernlift_finish stores in one of the user's variables if all goes well. */
KERNLIFT_API void kernlift_result(kernlift_call *call, const char *name, const volatile void *address,
                                  const void *value, size_t size, const char *layout) KERNLIFT_SYMBOL(result);

static inline int kernlift_is_written(const kernlift_array *array) {
    return array->direction != KERNLIFT_IN && array->direction != KERNLIFT_WATCH;
}

#endif
