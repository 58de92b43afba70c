/* kernlift runtime: when `auto` builds a kernel in the background, starts the driver, and launches an exact kernel. */
#ifndef KERNLIFT_PROSPECTS_H
#define KERNLIFT_PROSPECTS_H

#include "background.h"
#include "laps.h"
#include "policy.h"

#define KERNLIFT_SLOWER "the device has been no faster" KERNLIFT_OVERRIDE
#define KERNLIFT_TIMING_CPU "the CPU is being timed" KERNLIFT_OVERRIDE
#define KERNLIFT_BUILDING "the kernel is being built in the background" KERNLIFT_OVERRIDE

/* The seconds that compiling takes where the driver's cache lacks a kernel. */
#define KERNLIFT_COMPILE_SECONDS 1.0
/* Where that cannot be done in the background, loops wait no longer than this. */
#define KERNLIFT_LONGEST_WAIT 5.0

/* A block's copy of Java is far slower than the JVM's, so that its steps do not choose by the clock. */
#ifdef KERNLIFT_JAVA_H
#define KERNLIFT_HAS_SLOW_COPY 1
#else
#define KERNLIFT_HAS_SLOW_COPY 0
#endif

static inline int kernlift_is_running(void) { return KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING; }

static inline int kernlift_is_block(const kernlift_call *call) { return call->block && call == &call->block->call; }

/* The limits in seconds scale like those in operations. */
static inline double kernlift_scale(const kernlift_call *call) { return call->unit.min_work / 2e6; }

static inline int kernlift_has_choice(const kernlift_call *call) {
    return kernlift_is_auto(call) && KERNLIFT_LOAD(kernlift_device_driver()->status) != KERNLIFT_UNUSABLE;
}

/* What is known of a call. */
typedef struct {
    kernlift_ledger *ledger;
    kernlift_timing *launcher, *timing;
    double work;  /* a guess, for a block that cannot tell */
    double ahead; /* the seconds that its block is expected to go on for */
} kernlift_case;

/* Returns 0 if there is no memory. */
static inline int kernlift_open_case(kernlift_case *found, const kernlift_call *call) {
    kernlift_ledger *ledger = found->ledger = kernlift_ledger_of(call);
    const uint64_t launcher = kernlift_hash_string(ledger->surroundings, call->launcher);
    found->work = call->work > 0 ? call->work : KERNLIFT_START_WORK(call) / 4;
    found->ahead = 0;
    found->launcher = kernlift_timing_of(ledger, launcher);
    found->timing = kernlift_timing_at_size(ledger, kernlift_hash_string(launcher, call->name), found->work);
    if (!found->launcher || !found->timing) return 0;
    found->timing->is_block = kernlift_is_block(call);
    if (kernlift_is_running())
        kernlift_change_device(&found->timing->note, kernlift_hash_string(KERNLIFT_FIRST_HASH, kernlift_device_driver()->device));
    kernlift_look_at_builder(ledger);
    return 1;
}

static inline int kernlift_must_compile(const kernlift_call *call, const kernlift_case *found) {
    return !call->unit.code && !found->launcher->note.is_built;
}

/* Whether a child could build the call's kernel, and before the loops have waited long. */
static inline int kernlift_may_build_aside(const kernlift_call *call, const kernlift_case *found) {
    return KERNLIFT_HAS_BACKGROUND && kernlift_must_compile(call, found) && found->ledger->builds_from < KERNLIFT_LONGEST_WAIT &&
           KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_UNSTARTED && !(KERNLIFT_HAS_SLOW_COPY && call->block);
}

/* The seconds of loops that a child's cost is set against, or 0 if it is too early for one. */
static inline double kernlift_seconds_for_builder(const kernlift_call *call, const kernlift_case *found) {
    const kernlift_ledger *ledger = found->ledger;
    const double timed = found->timing->note.rates[KERNLIFT_CPU_SIDE];
    const double own = kernlift_own_share(found->timing, found->work, found->work * (timed > 0 ? timed : KERNLIFT_FASTEST_RATE));
    const double seconds = kernlift_most(ledger->elapsed + own + found->ahead, ledger->run.rates[KERNLIFT_CPU_SIDE]) / kernlift_scale(call);
    if (ledger->builder || ledger->elapsed < ledger->next_build) return 0;
    return seconds >= kernlift_most(KERNLIFT_BACKGROUND_FROM, ledger->builds_from) ? seconds : 0;
}

/* Lets a call that stays on the CPU go as far as naming its kernel, if that is wanted for the background. */
static inline void kernlift_ask_for_kernel(kernlift_call *call, const kernlift_case *found) {
    if (!kernlift_may_build_aside(call, found)) return;
    call->decision.builder_seconds = kernlift_seconds_for_builder(call, found);
    if (!found->launcher->is_introduced || call->decision.builder_seconds > 0) call->decision.introduces = found->launcher;
}

/* What such a call does with its kernel. */
static inline void kernlift_introduce(kernlift_call *call, void *kernel, kernlift_builder build) {
    kernlift_buildable *buildable;
    kernlift_ledger *ledger;
    kernlift_lock();
    ledger = kernlift_ledger_of(call);
    if (!call->decision.introduces->is_introduced && (buildable = (kernlift_buildable *)calloc(1, sizeof *buildable)) != NULL) {
        buildable->next = ledger->buildables;
        buildable->launcher = call->decision.introduces;
        buildable->unit = call->unit;
        buildable->kernel = kernel;
        ledger->buildables = buildable;
        call->decision.introduces->is_introduced = 1;
    }
    /* A child must not have half a driver, which another thread may be starting. */
    if (call->decision.builder_seconds > 0 && !ledger->builder && KERNLIFT_TRY_LOCK(&kernlift_driver_lock_1)) {
        if (KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_UNSTARTED) kernlift_start_builder(ledger, build, call->decision.builder_seconds);
        KERNLIFT_UNLOCK(&kernlift_driver_lock_1);
        if (ledger->builder) kernlift_trace(call, "start a build in the background");
    }
    kernlift_unlock();
    kernlift_fail(call, "%s", call->objection);
}

/* Why the driver should not be started, or the kernel not be built, for an exact call. NULL if it should, or has been. */
static inline const char *kernlift_objection_to_start(const kernlift_call *call, const kernlift_case *found) {
    const kernlift_ledger *ledger = found->ledger;
    const double *last_run = ledger->run.rates, timed = found->work * found->timing->note.rates[KERNLIFT_CPU_SIDE];
    kernlift_prospect prospect;
    prospect.cost = (kernlift_is_running() ? 0 : ledger->run.setup) + KERNLIFT_COMPILE_SECONDS * kernlift_must_compile(call, found);
    prospect.cost *= kernlift_scale(call);
    prospect.longest = kernlift_may_build_aside(call, found) ? KERNLIFT_NEVER : kernlift_scale(call) * KERNLIFT_LONGEST_WAIT;
    prospect.elapsed = ledger->elapsed + found->ahead + kernlift_own_share(found->timing, found->work, timed);
    prospect.last_run = last_run[KERNLIFT_CPU_SIDE];
    prospect.last_gain = last_run[KERNLIFT_CPU_SIDE] - last_run[KERNLIFT_DEVICE_SIDE];
    /* Compiling takes longer than most such calls. It can wait if the next run will find it done. */
    prospect.is_huge = found->work >= KERNLIFT_START_WORK(call) * (ledger->path && kernlift_may_build_aside(call, found) ? 4 : 1) &&
                       (!found->timing->is_block || KERNLIFT_HAS_SLOW_COPY);
    if (prospect.cost == 0 || kernlift_pays_to_start(&found->timing->note, found->work, &prospect)) return NULL;
    return kernlift_has_lost(&found->timing->note) ? KERNLIFT_SLOWER : ledger->builder ? KERNLIFT_BUILDING : KERNLIFT_TOO_EARLY;
}

/* Why an exact call should stay on the CPU, or NULL. */
static inline const char *kernlift_objection_by_time(const kernlift_call *call, const kernlift_case *found) {
    const char *objection = kernlift_objection_to_start(call, found);
    const int is_short = found->work < KERNLIFT_START_WORK(call) / 40;
    if (objection || kernlift_next_side(found->timing, found->work, is_short) == KERNLIFT_DEVICE_SIDE) return objection;
    return kernlift_has_lost(&found->timing->note) ? KERNLIFT_SLOWER : KERNLIFT_TIMING_CPU;
}

/* Why an earlier call with the same work has been refused, or NULL. */
static inline const char *kernlift_recall_refusal(const kernlift_case *found) {
    return found->timing->refused_work == found->work ? found->timing->refusal : NULL;
}

#endif
