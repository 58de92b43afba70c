/* kernlift runtime: the laps that a thread has under way, and the work that it has counted. */
#ifndef KERNLIFT_LAPS_H
#define KERNLIFT_LAPS_H

#include "ledger.h"

/* What a thread is doing. */
typedef struct {
    kernlift_lap loop, block;
    double counted;  /* the work so far that is not chosen by the clock */
    int is_repeated; /* the next call is the last one again, which has been let start */
    int was_due;     /* that was a block that pays for starting the driver */
} kernlift_progress;

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __ELF__
KERNLIFT_WEAK KERNLIFT_THREAD_LOCAL kernlift_progress kernlift_progress_1;
#else
static KERNLIFT_THREAD_LOCAL kernlift_progress kernlift_progress_1;
#endif
#ifdef __cplusplus
}
#endif

/* Work that is not exact counts double, as no earlier run can bring its start forward. */
static inline void kernlift_count_work(const kernlift_call *call) { kernlift_progress_1.counted += call->work * (call->decision.is_exact ? 1 : 2); }

/* Returns the lap's seconds. The caller has the lock, as for all that touches a timing. */
static inline double kernlift_end_lap(kernlift_lap *lap, double now) {
    const double seconds = now - lap->started;
    if (!lap->timing) return 0;
    kernlift_take_lap(lap, now);
    if (lap->ledger) lap->ledger->elapsed += kernlift_own_share(lap->timing, lap->work, seconds);
    lap->timing->last.timing = NULL;
    lap->timing = NULL;
    return seconds;
}

/* Starts a lap, on the device unless there is an objection. It counts towards a ledger's run unless that is NULL. */
static inline void kernlift_begin_lap(kernlift_lap *lap, kernlift_ledger *ledger, kernlift_timing *timing, const char *objection, double work) {
    /* Threads that make one call each finish no lap. */
    if (ledger && timing->calls > 0 && timing->note.samples[KERNLIFT_CPU_SIDE] == 0) ledger->elapsed += work * KERNLIFT_FASTEST_RATE;
    lap->ledger = ledger;
    lap->timing = timing;
    lap->side = objection ? KERNLIFT_CPU_SIDE : KERNLIFT_DEVICE_SIDE;
    lap->work = work;
    lap->started = kernlift_now();
    lap->saved = lap->in_launcher = 0;
    lap->is_queued = 0;
    timing->calls++;
    timing->work += ledger ? work : 0;
    timing->last = *lap;
}

/* Starting the driver and building are no part of a lap. */
static inline void kernlift_leave_out(kernlift_account *account, double seconds) {
    account->lap.started += seconds;
    account->step.started += seconds;
}

#endif
