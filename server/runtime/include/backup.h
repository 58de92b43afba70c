/* kernlift runtime: takes a launch back, so that the loop can run after all. An array that the loop
 * only writes needs nothing for that. One that it also reads is backed up, if a kernel changes it for good. */
#ifndef KERNLIFT_BACKUP_H
#define KERNLIFT_BACKUP_H

#include "call.h"

/* The bytes of an array that the parts so far have changed, as they were before. Other threads may own the rest. */
typedef struct kernlift_undo_log {
    kernlift_interval range;
    unsigned char *before, *is_changed; /* each has an entry for every byte of `range` */
} kernlift_undo_log;

typedef struct {
    kernlift_array *array;
    int is_dense;        /* the loop writes all of the range, so that no other thread does */
    unsigned char *copy; /* of `range` on the host */
    kernlift_interval range;
    kernlift_undo_log log; /* in place of a copy, for a split loop that may write only some of the range */
    struct kernlift_saved *saved;
    size_t saved_count, saved_capacity;
} kernlift_backup;

/* Says that the launcher may still decline once the kernel has run, so that it has to work on copies. */
static inline void kernlift_may_roll_back(kernlift_call *call) { call->may_roll_back = 1; }

KERNLIFT_API void kernlift_begin_backup(kernlift_backup *backup, kernlift_array *array) KERNLIFT_SYMBOL(begin_backup);

/* Stands between an upload and its launch. Returns whether the call is still good. */
KERNLIFT_API int kernlift_back_up(kernlift_backup *backup) KERNLIFT_SYMBOL(back_up);

/* Fails a call whose kernel has run. The launcher then restores each backup. */
KERNLIFT_API void kernlift_take_back(kernlift_call *call, const char *reason) KERNLIFT_SYMBOL(take_back);

KERNLIFT_API void kernlift_restore(const kernlift_backup *backup) KERNLIFT_SYMBOL(restore);
KERNLIFT_API void kernlift_end_backup(kernlift_backup *backup) KERNLIFT_SYMBOL(end_backup);

#endif
