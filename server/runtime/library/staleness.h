/* kernlift runtime: keeps a launcher from running a kernel that is behind its loop. */
#ifndef KERNLIFT_STALENESS_H
#define KERNLIFT_STALENESS_H

#include "decisions.h"
#include "sources.h"

/* Fails a call whose sources have changed, and says so if it would have used a device. A verification keeps the loop's results anyway. */
static inline int kernlift_check_sources(kernlift_call *call) {
    const kernlift_unit *unit = &call->unit;
    const char *objection = kernlift_ok(call) && unit->source && !call->verification ? kernlift_objection_to_sources(unit->source, unit->manifest, unit->is_synced) : NULL;
    if (!objection) return kernlift_ok(call);
    if (!KERNLIFT_LOAD(kernlift_has_warned_of_sources_1) && kernlift_would_start(call)) {
        kernlift_start_driver(call);
        if (kernlift_ok(call)) kernlift_warn_of_sources(call->name, objection);
    }
    return kernlift_fail(call, "%s", objection);
}

#endif
