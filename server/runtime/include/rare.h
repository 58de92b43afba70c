/* kernlift runtime: a loop with a rare path, such as an assertion. A thread that comes to it raises a flag.
 * The launch is then taken back, and the loop runs. */
#ifndef KERNLIFT_RARE_H
#define KERNLIFT_RARE_H

#include "backup.h"
#include "inspection.h"

#define KERNLIFT_RARE_PATH "the loop comes to a rare path"

/* How a launcher has fared. Both numbers are atomic. */
typedef struct {
    long pause; /* the calls that it will leave out after the next launch in vain */
    long skips; /* those that it has yet to leave out */
} kernlift_history;

typedef struct kernlift_flag {
    kernlift_array array;                /* for the kernel's argument: the flag of the current device */
    void *buffers[KERNLIFT_MAX_DEVICES]; /* each an int, and from byte 16 on a spare element */
    kernlift_history *history;
    kernlift_backup *backups; /* one for each of the call's arrays */
    int is_raised;
} kernlift_flag;

/* Gives a call its flag, before anything is inspected or copied. Returns whether the call is still good, which it is
 * not while the path keeps being taken. */
KERNLIFT_API int kernlift_has_rare_path(kernlift_call *call, kernlift_flag *flag, kernlift_history *history)
    KERNLIFT_SYMBOL(has_rare_path);

/* For an inspection that comes to the path itself. */
static inline void kernlift_meet_rare_path(kernlift_call *call) {
    call->flag->is_raised = 1;
    kernlift_fail(call, KERNLIFT_RARE_PATH);
}

static inline void kernlift_leave_for_rare_path(kernlift_inspection *inspection) {
    kernlift_meet_rare_path(inspection->call);
    longjmp(inspection->escape, 1);
}

#endif
