/* kernlift runtime: brings a block's results back if a function that it calls ends the program.
 *
 * Handlers of atexit may look at them. The GNU library runs a thread's destructors before those. */
#ifndef KERNLIFT_EXITS_H
#define KERNLIFT_EXITS_H

#include "windows.h"

#if defined(__GLIBC__) && !defined(KERNLIFT_RECOVER)
static inline void kernlift_release_at_exit(void *innermost) {
    while (*(kernlift_block **)innermost) kernlift_release(*(kernlift_block **)innermost);
}

KERNLIFT_API void kernlift_may_exit(kernlift_block *block) {
    static KERNLIFT_THREAD_LOCAL kernlift_block *innermost;
    static KERNLIFT_THREAD_LOCAL int is_arranged;
    static char in_module;
    const int saved_errno = errno;
    block->allocations.count = 0; /* one that is only asserted to be harmless may free some */
    kernlift_drain(block);
    if (block->at_exit || !kernlift_holds_any(block)) return;
    if (!is_arranged) is_arranged = kernlift_at_thread_exit(kernlift_release_at_exit, &innermost, &in_module) == 0;
    errno = saved_errno;
    if (!is_arranged) {
        kernlift_release(block);
        return;
    }
    block->at_exit = &innermost;
    block->next_at_exit = innermost;
    innermost = block;
}
#else
KERNLIFT_API void kernlift_may_exit(kernlift_block *block) { kernlift_release(block); }
#endif

/* Only a handler of the signal could tell what an assertion that fails has left on the device. */
KERNLIFT_API void kernlift_may_abort(kernlift_block *block) {
    kernlift_action action;
    if (kernlift_holds_any(block) && (kernlift_sigaction(KERNLIFT_SIGABRT, NULL, &action) != 0 || action.handler > 1)) kernlift_release(block);
}

#endif
