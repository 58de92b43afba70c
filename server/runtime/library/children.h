/* kernlift runtime: lets a driver start processes and threads, whatever the program has arranged for its own.
 *
 * PoCL runs a linker, and aborts if it cannot wait for it: that is so when SIGCHLD is ignored, or its handler
 * reaps every child. Nor should the program hear of a child that is not its own. */
#ifndef KERNLIFT_CHILDREN_H
#define KERNLIFT_CHILDREN_H

#include "last_thread.h"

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

/* Whether a thread is in wait(), or in another call that takes whichever child ends first. */
static inline int kernlift_waits_for_any(long id) {
#if defined(__x86_64__)
    const long wait4 = 61, waitid = 247, waitpid = wait4;
#elif defined(__i386__)
    const long wait4 = 114, waitid = 284, waitpid = 7;
#elif defined(__powerpc64__)
    const long wait4 = 114, waitid = 272, waitpid = 7;
#else
    const long wait4 = 260, waitid = 95, waitpid = wait4;
#endif
    const int by_process = 1, by_descriptor = 3;
    char path[64], line[64], *rest;
    long number;
    int which;
    snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", id);
    kernlift_read_start(path, line, sizeof line);
    number = strtol(line, &rest, 10);
    which = (int)strtoull(rest, NULL, 16);
    return number == waitid ? which != by_process && which != by_descriptor : (number == wait4 || number == waitpid) && which <= 0;
}

/* The number of the program's own threads, or of those that pass a test. */
static inline int kernlift_count_threads(int (*test)(long id)) {
    void *folder = kernlift_opendir("/proc/self/task");
    int count = 0;
    if (!folder) return 0;
    for (const kernlift_dirent *thread; (thread = kernlift_readdir(folder)) != NULL;) {
        const long id = atol(thread->name);
        count += id > 0 && (!test || test(id)) && !kernlift_is_driver_thread(id);
    }
    kernlift_closedir(folder);
    return count;
}

/* Whether one of them would take a child from the driver or the runtime. */
static inline int kernlift_is_reaping(void) { return kernlift_count_threads(kernlift_waits_for_any) > 0; }
#else
typedef int kernlift_children;
static inline int kernlift_is_reaping(void) { return 0; }
static inline void kernlift_allow_children(kernlift_children *saved) { *saved = 0; }
static inline void kernlift_restore_children(const kernlift_children *saved) { (void)saved; }
#endif

#endif
