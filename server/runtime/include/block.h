/* kernlift runtime: a block, whose data stays on the device from one launcher to the next.
 *
 * Its host code says which memory it touches, and only that travels. A launcher that declines
 * leaves the host ready to run the loop. */
#ifndef KERNLIFT_BLOCK_H
#define KERNLIFT_BLOCK_H

#include "unit.h"

#define KERNLIFT_MAX_POOLED 16
#define KERNLIFT_MAX_DISTRIBUTIONS 32

/* How an array is dealt out to the devices. Positions are in bytes from `base`. */
typedef struct kernlift_distribution {
    uintptr_t base;
    long long cycle;     /* the rows that a device gets at a time, or 0 for one block */
    int is_inner;        /* it is cut along an inner dimension, so that positions repeat */
    long long row;       /* from one index of that dimension to the next; 0 until a step shows it */
    long long period;    /* the same for the dimension before, if there is one */
    long long low, high; /* what the steps have used so far */
} kernlift_distribution;

/* What `auto` keeps about a block. Times are in seconds. */
typedef struct {
    int is_exact;           /* the original, its copy and its kernels all give the same results */
    int is_due;             /* it has been found to pay for starting the driver */
    int is_judged;          /* its lap shows what the device has to offer */
    kernlift_lap lap, step; /* its own, and that of its last step */
    double work;            /* of its steps so far */
    double resumes_at;      /* the work until which they stay on the CPU */
    double moved;           /* the bytes that it has copied */
    double busy;            /* in the runtime, during the step's lap */
    double on_cpu, saved;   /* what its steps would have taken there, and how much less they took */
    double balance;         /* the same saving, without first launches and the host's rare work */
    int losses;             /* the stretches in which that has fallen below zero, or further */
    struct {
        double seconds, saved;
        int laps;
    } stretch;
} kernlift_account;

typedef struct kernlift_block {
    kernlift_call call; /* for its own transfers, and the kernels that it has not waited for */
    kernlift_account account;
    struct kernlift_window *windows;
    kernlift_intervals locals; /* arrays that may not outlive a step */
    kernlift_intervals used;   /* by steps since the host could last do anything; rows only once one of them `notes_use` */
    int notes_use;
    kernlift_intervals being_used, being_written; /* by queued kernels that work in the host's own memory */
    struct kernlift_memo *memos;
    struct kernlift_row_table *tables;
    struct {
        void *buffer;
        size_t size;
        int device;
    } pool[KERNLIFT_MAX_POOLED]; /* buffers that a step has freed, for the next */
    int pool_size;
    kernlift_distribution distributions[KERNLIFT_MAX_DISTRIBUTIONS];
    int distribution_count;
    int device_count; /* 1 until a step has started the driver */
    kernlift_intervals allocations; /* its own, since other code last had the chance to free one */
    kernlift_intervals completed;   /* what loops with a rare path have written without taking it, likewise */
    unsigned char *backup;          /* room for the old values of such a loop, on a device that is the CPU */
    size_t backup_size;
    const void *paused;             /* the history of a step that keeps coming to a rare path */
    kernlift_intervals named_statics, other_statics;
    struct kernlift_block **at_exit, *next_at_exit; /* the list that it is in, of those to be released by exit */
    kernlift_interval lent[2][4];                   /* stretches that the host may read, and write, until the next step */
    const char *place, *cause;                      /* where its host code is, and what it does there */
} kernlift_block;

/* Whether a block has to hear of what the host does. */
static inline int kernlift_holds_any(const kernlift_block *block) {
    return block && (block->windows || block->memos || block->being_used.count > 0);
}

#define KERNLIFT_UNKNOWN_WORK (-1.0)

/* What a step adds to a block's work. One that is too small for a launch adds nothing. */
static inline double kernlift_worth(double repeats, double work) {
    return work >= KERNLIFT_MIN_LAUNCH(KERNLIFT_MIN_WORK) && repeats > 0 ? repeats * work : 0;
}

/* Starts a block, all of whose kernels may be exact. Returns 0, with nothing to clean up, if it is to stay on the CPU. */
KERNLIFT_API int kernlift_open_in(kernlift_unit unit, const char *launcher, int is_exact, kernlift_block *block,
                                  const char *name, double work) KERNLIFT_SYMBOL(open_in);
#define kernlift_open(...) kernlift_open_in(KERNLIFT_UNIT, __func__, 0, __VA_ARGS__)
#define kernlift_open_exact(...) kernlift_open_in(KERNLIFT_UNIT, __func__, 1, __VA_ARGS__)

/* The same for a block whose copy has static variables of its own, in place of the program's. So that only one of
 * the two is ever used, the first answer holds for ever, and is 0 for any other `caller`, the guard's function. */
KERNLIFT_API int kernlift_open_keeping_in(kernlift_unit unit, const char *launcher, int is_exact, kernlift_block *block,
                                          const char *name, double work, uintptr_t *keeper, const void *caller) KERNLIFT_SYMBOL(open_keeping_in);
#define kernlift_open_keeping(...) kernlift_open_keeping_in(KERNLIFT_UNIT, __func__, 0, __VA_ARGS__)
#define kernlift_open_keeping_exact(...) kernlift_open_keeping_in(KERNLIFT_UNIT, __func__, 1, __VA_ARGS__)

/* For KERNLIFT_TRACE=summary: the line of the source that comes next, and why it may move data. */
static inline void kernlift_at(kernlift_block *block, const char *place, const char *cause) {
    block->place = place;
    block->cause = cause;
}

static inline void kernlift_at_loop(kernlift_block *block, const char *place) { kernlift_at(block, place, NULL); }

/* Brings all results to the host, and frees what the block holds. Returns 1. */
KERNLIFT_API int kernlift_close(kernlift_block *block) KERNLIFT_SYMBOL(close);

/* Whether a block may start that takes turns with other threads, which its copy of the code does not. */
KERNLIFT_API int kernlift_block_is_alone(kernlift_block *block) KERNLIFT_SYMBOL(block_is_alone);

/* Whether the device is the CPU. The driver is only started for this if the step would start it. */
KERNLIFT_API int kernlift_on_cpu(kernlift_block *block) KERNLIFT_SYMBOL(on_cpu);

/* Deals an array out, `cycle` rows at a time or with 0 in blocks. `dimension` counts from 1. */
KERNLIFT_API void kernlift_distribute(kernlift_block *block, const volatile void *array, long long cycle, int dimension)
    KERNLIFT_SYMBOL(distribute);

/* Declares a variable of the host's code. As it may end at any time, no kernel leaves it on the device. */
KERNLIFT_API void kernlift_local(kernlift_block *block, uintptr_t address, size_t size) KERNLIFT_SYMBOL(local);
#define KERNLIFT_LOCAL(block, variable) kernlift_local(block, (uintptr_t)&(variable), sizeof(variable))

/* Stands in `if (!KERNLIFT_STEP(launch)) { loop }`, as KERNLIFT_GUARD does in the user's source. */
#ifdef KERNLIFT_VERIFY
#define KERNLIFT_STEP(...) \
    0) for (int kernlift_once = kernlift_hook(0); kernlift_once; kernlift_once = kernlift_hook(1)) if (!(__VA_ARGS__)
#else
#define KERNLIFT_STEP(...) (__VA_ARGS__)
#endif

/* Names a value, or an array's elements, that a step's inspection depends on. */
KERNLIFT_API void kernlift_given(kernlift_call *call, const void *value, size_t size) KERNLIFT_SYMBOL(given);
#define KERNLIFT_GIVEN(call, value) kernlift_given(call, &(value), sizeof(value))

static inline void kernlift_given_elements(kernlift_array *array) { array->inspected.is_read = array->inspected.is_unasked = 1; }

/* The same for an inspection that asks the block for each element that it reads. */
static inline void kernlift_given_on_demand(kernlift_array *array) { array->inspected.is_read = 1; }

/* Sets the ranges that an inspection has found before, if nothing that it was given has changed. Returns whether it did. */
KERNLIFT_API int kernlift_recall(kernlift_call *call) KERNLIFT_SYMBOL(recall);

/* Gives checked arrays the ranges that their kernel has needed before. Returns whether it did. */
KERNLIFT_API int kernlift_recall_reach(kernlift_call *call) KERNLIFT_SYMBOL(recall_reach);

/* Whether the block has used all that is possible of a table, so that its pointers may be read. */
KERNLIFT_API int kernlift_is_known(const kernlift_array *array) KERNLIFT_SYMBOL(is_known);

/* Ends a call that only checks a loop's ranges. Returns whether the loop may be run in parts. */
KERNLIFT_API int kernlift_finish_checks(kernlift_call *call) KERNLIFT_SYMBOL(finish_checks);

#endif
