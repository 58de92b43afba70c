/* kernlift runtime: ends the process with the last of the program's own threads.
 *
 * After pthread_exit in main, the system does that when no thread at all is left, and a driver's threads
 * never end. They are known by what they inherit from the runtime's thread: its name or its signal mask. */
#ifndef KERNLIFT_LAST_THREAD_H
#define KERNLIFT_LAST_THREAD_H

#include "system.h"

#ifdef KERNLIFT_LINUX
#define KERNLIFT_THREAD_NAME "kernlift-driver"
/* Faults have to reach the thread that causes them. Nothing sends SIGSTKFLT, and no other mask leaves it out. */
#define KERNLIFT_FAULTS                                                                               \
    (KERNLIFT_BIT(KERNLIFT_SIGILL) | KERNLIFT_BIT(KERNLIFT_SIGTRAP) | KERNLIFT_BIT(KERNLIFT_SIGBUS) | \
     KERNLIFT_BIT(KERNLIFT_SIGFPE) | KERNLIFT_BIT(KERNLIFT_SIGSEGV) | KERNLIFT_BIT(KERNLIFT_SIGSYS))
#define KERNLIFT_DRIVER_MASK (~(KERNLIFT_FAULTS | KERNLIFT_BIT(KERNLIFT_SIGSTKFLT)))

/* The number after a label in a status file, or 0. */
static inline uint64_t kernlift_status_field(const char *status, const char *label, int base) {
    const char *found = strstr(status, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

/* Whether a thread is the runtime's, or descends from that. */
static inline int kernlift_is_driver_thread(long id) {
    /* SIGKILL, SIGSTOP and the C library's own signals are never blocked. */
    const uint64_t unblockable = KERNLIFT_BIT(9) | KERNLIFT_BIT(19) | KERNLIFT_BIT(32) | KERNLIFT_BIT(33) | KERNLIFT_BIT(34);
    char path[64], status[2048];
    snprintf(path, sizeof path, "/proc/self/task/%ld/status", id);
    kernlift_read_start(path, status, sizeof status);
    return strstr(status, "Name:\t" KERNLIFT_THREAD_NAME "\n") ||
           (kernlift_status_field(status, "\nSigBlk:", 16) | unblockable) == KERNLIFT_DRIVER_MASK;
}

/* Whether those are all that live, beside the remains of main. */
static inline int kernlift_only_drivers_remain(void) {
    char status[8192];
    void *folder = kernlift_opendir("/proc/self/task");
    uint64_t count = 1;
    if (!folder) return 0;
    for (const kernlift_dirent *thread; (thread = kernlift_readdir(folder)) != NULL;)
        count += atol(thread->name) != kernlift_getpid() && kernlift_is_driver_thread(atol(thread->name));
    kernlift_closedir(folder);
    kernlift_read_start("/proc/self/status", status, sizeof status);
    return strstr(status, "\nState:\tZ") && kernlift_status_field(status, "\nThreads:", 10) == count;
}

static inline void kernlift_exit_if_last(void) {
    char target[1];
    /* This link breaks when main ends. Until then no file is opened behind the program's back. */
    if (kernlift_readlink("/proc/self/exe", target, sizeof target) >= 0) return;
    /* A driver's thread that ends during one count would make up for one of the program's. */
    if (kernlift_only_drivers_remain() && kernlift_only_drivers_remain()) exit(EXIT_SUCCESS);
}
#endif

#endif
