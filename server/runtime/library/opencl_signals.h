/* kernlift runtime: keeps an OpenCL driver away from the program's signal handlers and random numbers.
 *
 * PoCL installs a SIGFPE handler that skips any integer division by zero in the process, and its
 * compiler takes over other signals. The program gets them back. The SIGFPE handler returns only while
 * a kernel runs, because a run whose results are dropped may divide by zero. Some drivers also seed and
 * call rand(), so they get a generator of their own. */
#ifndef KERNLIFT_OPENCL_SIGNALS_H
#define KERNLIFT_OPENCL_SIGNALS_H

#include "system.h"

typedef struct {
    kernlift_action actions[KERNLIFT_SIGNALS];
    char *generator; /* the state of the program's rand() */
} kernlift_signals;

#ifdef __GLIBC__
extern char *kernlift_initstate(unsigned seed, char *state, size_t size) __asm__("initstate");
extern char *kernlift_setstate(char *state) __asm__("setstate");

static inline char *kernlift_lend_generator(void) {
    static int32_t state[32];
    return kernlift_initstate(1, (char *)state, sizeof state);
}
#else
static inline char *kernlift_lend_generator(void) { return NULL; }
static inline char *kernlift_setstate(char *state) { return state; }
#endif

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
    signals->generator = kernlift_lend_generator();
    for (int number = 1; number < KERNLIFT_SIGNALS; number++)
        kernlift_sigaction(number, NULL, &signals->actions[number]);
}

/* Puts back each action that the driver has replaced. Its handler for SIGFPE goes to `driver_sigfpe`, unless that is NULL. */
static inline void kernlift_restore_signals(const kernlift_signals *signals, kernlift_action *driver_sigfpe) {
    const kernlift_action *saved = signals->actions;
    if (signals->generator) kernlift_setstate(signals->generator);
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
