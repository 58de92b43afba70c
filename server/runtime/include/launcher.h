/* kernlift runtime: all that a launcher calls on any back end. It begins a call, declares its arrays and
 * their ranges (call.h, rows.h, inspection.h), uploads them, launches its kernel, and finishes. */
#ifndef KERNLIFT_LAUNCHER_H
#define KERNLIFT_LAUNCHER_H

#include "backup.h"
#include "grid.h"
#include "host_code.h"
#include "inspection.h"
#include "mapping.h"
#include "overflow.h"
#include "rare.h"
#include "rounding.h"

/* Whether a call may go straight to its loop, before anything is set up: that takes as long as a short loop. */
static inline int kernlift_is_tiny(const kernlift_block *block, double work) {
#ifdef KERNLIFT_VERIFY
    return (void)block, (void)work, 0;
#else
    const kernlift_settings *settings = kernlift_get_settings();
    return work < KERNLIFT_MIN_LAUNCH(KERNLIFT_MIN_WORK) && settings->mode != KERNLIFT_MODE_DEVICE && !settings->trace &&
           !kernlift_holds_any(block);
#endif
}

KERNLIFT_API int kernlift_begin_call(kernlift_unit unit, const char *launcher, kernlift_call *call,
                                     kernlift_block *block, const char *name, long long iterations, double work, int exactness) KERNLIFT_SYMBOL(begin_call);

/* Starts a call for a loop of roughly `work` operations, as a step of `block` unless that is NULL.
 * Returns 0, with nothing to clean up, if the loop is to stay on the CPU. That answer is cheap, and
 * starts no driver. */
static inline int kernlift_begin_with(int group, const char *launcher, kernlift_call *call, kernlift_block *block,
                                      const char *name, long long iterations, double work, int exactness) {
    if (kernlift_is_tiny(block, work)) return 0;
    return kernlift_begin_call(kernlift_unit_with(group), launcher, call, block, name, iterations, work, exactness);
}

#define kernlift_begin_in(...) kernlift_begin_with(KERNLIFT_GROUP, __VA_ARGS__)
#define kernlift_begin(started, ...) kernlift_begin_in(__func__, started, NULL, __VA_ARGS__)
#define kernlift_begin_step(started, block, ...) kernlift_begin_in((block)->call.launcher, started, block, __VA_ARGS__)

/* Whether no other thread may run the program's code. Without OpenMP the directives mean nothing, and no valid
 * program relies on them. */
KERNLIFT_API int kernlift_is_alone(void) KERNLIFT_SYMBOL(is_alone);

/* Whether a parallel region that started here would have several threads. */
KERNLIFT_API int kernlift_has_team(void) KERNLIFT_SYMBOL(has_team);

/* How many threads such a region would have: as many as `asked` for, or with 0 the usual number. At most 1024. */
KERNLIFT_API int kernlift_team_size(int asked) KERNLIFT_SYMBOL(team_size);

/* Where a thread's share of `for (i = first; i < end; i += step)` starts, or that of the same loop downwards. */
static inline long long kernlift_share_start(long long first, long long end, long long step, int thread, int team_size) {
    const long long rounded = (end - first + (step > 0 ? step - 1 : step + 1)) / step, count = rounded > 0 ? rounded : 0;
    const long long rest = count % team_size;
    return first + step * (count / team_size * thread + (thread < rest ? thread : rest));
}

/* When a range will do that holds more than the loop touches. */
enum {
    KERNLIFT_NEVER,
    KERNLIFT_IF_USED,   /* the block has used it, so that it exists */
    KERNLIFT_IF_UNREAD, /* or else the device works in place; for a kernel that touches only what its loop does */
    KERNLIFT_ALWAYS     /* as it holds no more after all */
};

/* Between these two a call widens its ranges to all that it could touch, whatever the data. The second returns
 * whether those will do, and otherwise takes the widening back. */
KERNLIFT_API void kernlift_begin_possible(kernlift_call *call) KERNLIFT_SYMBOL(begin_possible);
KERNLIFT_API int kernlift_keep_possible(kernlift_call *call, int when) KERNLIFT_SYMBOL(keep_possible);

/* Between those two, says that the loop touches both ends of an array's range as it is now. */
static inline void kernlift_make_certain(kernlift_array *array) {
    array->certain.first = array->first;
    array->certain.end = array->end;
}

/* Checks the ranges, starts the device, and sends it the arrays. Returns whether to launch the kernel. */
KERNLIFT_API int kernlift_upload(kernlift_call *call) KERNLIFT_SYMBOL(upload);

/* On a device that works in place, the checked arrays that are only read need no rounds. With `may_mislead`, the
 * range of a store is open, so that threads may follow values which are out of date. */
KERNLIFT_API void kernlift_let_roam(kernlift_call *call, int may_mislead) KERNLIFT_SYMBOL(let_roam);

/* After a launch with checked arrays: returns 1, having dropped the results, if the kernel needed
 * elements that it did not have, so that the launcher uploads and launches again. */
KERNLIFT_API int kernlift_widen(kernlift_call *call) KERNLIFT_SYMBOL(widen);

/* Fetches the results into memory of the runtime's own. Returns whether the call is still good. */
KERNLIFT_API int kernlift_download(kernlift_call *call) KERNLIFT_SYMBOL(download);

/* Ends a call and frees what it holds. Returns 1 if the device's results stand, and 0 if the
 * original loop must run. */
KERNLIFT_API int kernlift_finish(kernlift_call *call) KERNLIFT_SYMBOL(finish);

#ifndef KERNLIFT_VERIFY
#define KERNLIFT_VERIFY_HOOK(launcher)
#endif

#define KERNLIFT_HOOKS(launcher) KERNLIFT_GUARD_HOOK(launcher) KERNLIFT_VERIFY_HOOK(launcher)

#endif
