/* kernlift runtime: keeps an OpenCL driver away from the program's signal handlers.
 *
 * PoCL installs a SIGFPE handler that skips any integer division by zero in the process, and its
 * compiler takes over other signals. The program gets them back. The SIGFPE handler returns only while
 * a kernel runs, because a run whose results are dropped may divide by zero. */
#ifndef KERNLIFT_OPENCL_SIGNALS_H
#define KERNLIFT_OPENCL_SIGNALS_H

#include "system.h"

typedef struct {
    kernlift_action actions[KERNLIFT_SIGNALS];
} kernlift_signals;

/* Whether a handler may be a driver's: it is a function outside the executable, which ends below the heap. */
static inline int kernlift_is_foreign(uintptr_t handler) {
#ifdef KERNLIFT_LINUX
    return handler > 1 && (handler < kernlift_getauxval(3 /* AT_PHDR */) || handler >= (uintptr_t)kernlift_sbrk(0));
#else
    return handler > 1;
#endif
}

static inline void kernlift_save_signals(kernlift_signals *signals) {
    memset(signals, 0, sizeof *signals);
    for (int number = 1; number < KERNLIFT_SIGNALS; number++)
        kernlift_sigaction(number, NULL, &signals->actions[number]);
}

/* Puts back each action that the driver has replaced. Its handler for SIGFPE goes to `driver_sigfpe`, unless that is NULL. */
static inline void kernlift_restore_signals(const kernlift_signals *signals, kernlift_action *driver_sigfpe) {
    const kernlift_action *saved = signals->actions;
    for (int number = 1; number < KERNLIFT_SIGNALS; number++) {
        kernlift_action current;
        memset(&current, 0, sizeof current);
        if (kernlift_sigaction(number, NULL, &current) != 0 || current.handler == saved[number].handler) continue;
        if (!kernlift_is_foreign(current.handler)) continue;
        kernlift_sigaction(number, &saved[number], NULL);
        if (number == KERNLIFT_SIGFPE && driver_sigfpe) *driver_sigfpe = current;
    }
}

#endif
