/* kernlift runtime: lets a driver start processes and threads, whatever the program has arranged for its own.
 *
 * PoCL runs a linker, and aborts if it cannot wait for it: that is so when SIGCHLD is ignored, or its handler
 * reaps every child. Nor should the program hear of a child that is not its own. */
#ifndef KERNLIFT_CHILDREN_H
#define KERNLIFT_CHILDREN_H

#include "system.h"

#ifdef KERNLIFT_LINUX
/* A compiler needs this much, and `ulimit -s` may have made the default less. */
#define KERNLIFT_THREAD_STACK (2 << 20)

typedef struct {
    kernlift_action sigchld;
    size_t stack_size;
} kernlift_children;

/* Replaces the default size of a new thread's stack if it is below `limit`. Returns the old one if it did, or else 0. */
static inline size_t kernlift_replace_stack_size(size_t limit, size_t size) {
    pthread_attr_t defaults;
    size_t old = 0;
    if (kernlift_get_thread_defaults(&defaults) != 0) return 0;
    pthread_attr_getstacksize(&defaults, &old);
    if (old < limit && pthread_attr_setstacksize(&defaults, size) == 0) kernlift_set_thread_defaults(&defaults);
    pthread_attr_destroy(&defaults);
    return old < limit ? old : 0;
}

static inline void kernlift_allow_children(kernlift_children *saved) {
    const kernlift_action by_default = {0, {0}};
    kernlift_sigaction(KERNLIFT_SIGCHLD, &by_default, &saved->sigchld);
    saved->stack_size = kernlift_replace_stack_size(KERNLIFT_THREAD_STACK, 4 * KERNLIFT_THREAD_STACK);
}

/* Also does for the program's children that have ended meanwhile what the system would have done. */
static inline void kernlift_restore_children(const kernlift_children *saved) {
    const int no_hang = 1, exited = 4, no_wait = 0x1000000, no_zombies = 2;
    const kernlift_action by_default = {0, {0}};
    kernlift_action current;
    int ended[32] = {0}, flags;
    if (saved->stack_size) kernlift_replace_stack_size(SIZE_MAX, saved->stack_size);
    /* Setting the default action discards the signal that the driver's child has left pending. */
    kernlift_sigaction(KERNLIFT_SIGCHLD, &by_default, &current);
    if (!current.handler) current = saved->sigchld;
    kernlift_sigaction(KERNLIFT_SIGCHLD, &current, NULL);
    if (kernlift_waitid(0, 0, ended, exited | no_hang | no_wait) != 0 || ended[0] != KERNLIFT_SIGCHLD) return;
    memcpy(&flags, (const char *)&current + sizeof current.handler + sizeof(kernlift_mask), sizeof flags);
    if (current.handler == 1 || (flags & no_zombies))
        while (kernlift_waitpid(-1, NULL, no_hang) > 0) {}
    kernlift_kill(kernlift_getpid(), KERNLIFT_SIGCHLD);
}
#else
typedef int kernlift_children;
static inline void kernlift_allow_children(kernlift_children *saved) { *saved = 0; }
static inline void kernlift_restore_children(const kernlift_children *saved) { (void)saved; }
#endif

#endif
