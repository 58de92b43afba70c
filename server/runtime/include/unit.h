/* kernlift runtime: the settings of the kernel's file that includes this, which each call hands to the library. */
#ifndef KERNLIFT_UNIT_H
#define KERNLIFT_UNIT_H

#include "call.h"

/* A call with less work stays on the CPU. */
#ifndef KERNLIFT_MIN_WORK
#define KERNLIFT_MIN_WORK 2e6
#endif
/* The same for a launch whose data is on the device already. */
#define KERNLIFT_MIN_LAUNCH(min_work) ((min_work) / 4.0)

/* The file and the manifest of the guard that this thread has come through. */
static inline const char **kernlift_last_guard(void) {
    static KERNLIFT_THREAD_LOCAL const char *caller[2];
    return caller;
}

/* Traces a call that is left to the original code before it has begun. */
static inline int kernlift_decline_early(const char *name, const char *reason) {
    const int saved_errno = errno;
    if (kernlift_get_settings()->trace) fprintf(stderr, "kernlift: %s: fallback: %s\n", name, reason);
    errno = saved_errno;
    return 0;
}

#define kernlift_decline_for_flags(name) kernlift_decline_early(name, "the source is compiled with flags that change what its types or operators mean, or the C library draws other random numbers")
#define kernlift_decline_for_objects(name) kernlift_decline_early(name, "the program is linked with another version of a file whose code the kernel has")
#define kernlift_decline_for_symbols(name) kernlift_decline_early(name, "the program has no symbol for a function, a variable or a string that the block uses")

/* What a guard calls before its launcher. One that declines gives only the kernel's name: second for its flags, first for its objects. */
#define KERNLIFT_GUARD_HOOK(launcher)                                                         \
    KERNLIFT_LAUNCHER int kernlift_guard_##launcher(const char *file, const char *manifest) { \
        if (!file) return kernlift_decline_for_flags(manifest);                               \
        if (!manifest) return kernlift_decline_for_objects(file);                             \
        kernlift_last_guard()[0] = file;                                                      \
        kernlift_last_guard()[1] = manifest;                                                  \
        return 1;                                                                             \
    }

/* opencl.h and cuda.h define this. */
static inline struct kernlift_code *kernlift_code_of_unit(void);

static inline kernlift_unit kernlift_unit_with(int group) {
    kernlift_unit unit = {group, KERNLIFT_MIN_WORK, 0, kernlift_is_fast_math_program(),
                          kernlift_last_guard()[0], kernlift_last_guard()[1], kernlift_code_of_unit()};
#ifdef KERNLIFT_SYNCED
    unit.is_synced = 1;
#endif
    return unit;
}

/* Several kernels' files may be compiled as one, each with its own KERNLIFT_GROUP. */
#define KERNLIFT_UNIT kernlift_unit_with(KERNLIFT_GROUP)

#endif
