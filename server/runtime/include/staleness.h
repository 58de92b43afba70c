/* kernlift runtime: keeps a launcher from running a kernel that is behind its loop. */
#ifndef KERNLIFT_STALENESS_H
#define KERNLIFT_STALENESS_H

#include "policy.h"
#include "sources.h"

/* The file and the manifest of the guard that this thread has come through. */
static inline const char **kernlift_last_guard(void) {
    static KERNLIFT_THREAD_LOCAL const char *caller[2];
    return caller;
}

/* What a guard calls before its launcher. */
#define KERNLIFT_GUARD_HOOK(launcher)                                                         \
    KERNLIFT_LAUNCHER int kernlift_guard_##launcher(const char *file, const char *manifest) { \
        kernlift_last_guard()[0] = file;                                                          \
        kernlift_last_guard()[1] = manifest;                                                      \
        return 1;                                                                             \
    }

/* Fails a call whose sources have changed, and says so if it would have used a device. A trial keeps the loop's results anyway. */
static inline int kernlift_check_sources(kernlift_call *call) {
    const char *const *caller = kernlift_last_guard();
    const char *objection = kernlift_ok(call) && caller[0] && !call->trial ? kernlift_objection_to_sources(caller[0], caller[1]) : NULL;
    if (!objection) return kernlift_ok(call);
    if (!KERNLIFT_LOAD(kernlift_has_warned_of_sources_1) && (!kernlift_is_auto(call) || call->work < 0 || kernlift_is_due(call->work, call->work))) {
        kernlift_start_driver(call);
        if (kernlift_ok(call)) kernlift_warn_of_sources(call->name, objection);
        kernlift_device_leave();
    }
    return kernlift_fail(call, "%s", objection);
}

#endif
