/* kernlift runtime: how long a kernel takes on each side, and which side its next call goes to.
 *
 * No code of the runtime's follows a loop that runs on the CPU. So both sides are timed in laps, from a call's start to
 * that of the thread's next one. A lap has the program's other work in it, which may come and go, so a short
 * one counts for more than a long one. Nothing here reads a clock. */
#ifndef KERNLIFT_TIMINGS_H
#define KERNLIFT_TIMINGS_H

#include "../include/block.h"

enum { KERNLIFT_CPU_SIDE, KERNLIFT_DEVICE_SIDE };

/* The seconds of an operation on a CPU that has not been timed, and the least and the most that are put down to a loop. */
#define KERNLIFT_USUAL_RATE 2e-10
#define KERNLIFT_FASTEST_RATE 5e-11
#define KERNLIFT_SLOWEST_RATE 2e-8
/* The least laps on the device before it is judged, as the first may compile. */
#define KERNLIFT_TRIALS 2
/* A trial of short calls goes on for this long, while data moves to other caches and threads wake up. */
#define KERNLIFT_TRIAL_SECONDS 0.004
/* How many times quicker it has to be. */
#define KERNLIFT_MARGIN 1.05

/* What is kept for the next run, of a kernel's calls with about the same work, of a launcher, or of a whole run. */
typedef struct {
    uint64_t key;
    uint64_t device;     /* a hash of its name, or 0 */
    double rates[2];     /* seconds for each operation on either side, or 0; of a run, its loops' seconds */
    double in_launcher;  /* that part of the device's */
    double credit;       /* the seconds that may be lost in trying the slower side again */
    double setup;        /* of a run, the seconds that starting the driver and loading its kernels take */
    uint32_t samples[2]; /* the laps behind a rate, without which that is a guess */
    uint32_t trials;
    uint32_t is_built; /* of a launcher: the driver's cache has its kernels */
    uint64_t check;
} kernlift_note;

typedef struct kernlift_timing {
    struct kernlift_timing *next;
    kernlift_note note;
    int is_changed, is_block;
    long long calls;
    double work;          /* of those that count towards the run */
    kernlift_lap last;    /* for the end of the program to finish */
    int device_laps;      /* that it has had in this process, up to the end of a trial */
    int probes, probed;   /* the calls that are still to try a side, and which */
    int slow_checks;      /* how often in a row finding its ranges has taken a good part of the loop's time */
    double refused_work;  /* of a call that was found not to pay once its ranges or threads were known */
    const char *refusal;
    int is_loaded, is_introduced; /* of a launcher: it has launched, and its kernels are on the list to be built */
} kernlift_timing;

static inline double kernlift_least(double a, double b) { return a < b ? a : b; }
static inline double kernlift_most(double a, double b) { return a > b ? a : b; }

static inline double kernlift_cpu_rate(const kernlift_note *note) {
    return note->rates[KERNLIFT_CPU_SIDE] > 0 ? note->rates[KERNLIFT_CPU_SIDE] : KERNLIFT_USUAL_RATE;
}

/* How much of these seconds may be a loop's own. A block's work may be far more than its estimate. */
static inline double kernlift_own_share(const kernlift_timing *timing, double work, double seconds) {
    return timing->is_block ? seconds : kernlift_least(seconds, work * KERNLIFT_SLOWEST_RATE);
}

static inline int kernlift_is_tried(const kernlift_note *note) { return note->trials >= KERNLIFT_TRIALS; }

static inline int kernlift_faster_side(const kernlift_note *note) {
    const double rate = note->rates[KERNLIFT_DEVICE_SIDE];
    return rate > 0 && rate * KERNLIFT_MARGIN < kernlift_cpu_rate(note) ? KERNLIFT_DEVICE_SIDE : KERNLIFT_CPU_SIDE;
}

static inline int kernlift_has_lost(const kernlift_note *note) {
    return kernlift_is_tried(note) && kernlift_faster_side(note) == KERNLIFT_CPU_SIDE;
}

/* The seconds that the device saves on this much work, as far as is known. */
static inline double kernlift_gain(const kernlift_note *note, double work) {
    return kernlift_faster_side(note) == KERNLIFT_DEVICE_SIDE ? (kernlift_cpu_rate(note) - note->rates[KERNLIFT_DEVICE_SIDE]) * work : 0;
}

/* The laps for which a side is tried. */
static inline int kernlift_trial_length(const kernlift_note *note, double work) {
    const double longer = work * kernlift_most(kernlift_cpu_rate(note), note->rates[KERNLIFT_DEVICE_SIDE]);
    return (int)kernlift_least(kernlift_most(KERNLIFT_TRIAL_SECONDS / longer, KERNLIFT_TRIALS), 64);
}

/* What it would cost to try the slower side again. */
static inline double kernlift_probe_cost(const kernlift_note *note, double work) {
    const double cpu = kernlift_cpu_rate(note), device = note->rates[KERNLIFT_DEVICE_SIDE];
    return kernlift_trial_length(note, work) * work * kernlift_most(kernlift_most(cpu - device, device - cpu), cpu / 8);
}

static inline void kernlift_forget_side(kernlift_note *note, int side) {
    note->rates[side] = 0;
    note->samples[side] = 0;
    if (side == KERNLIFT_DEVICE_SIDE) note->in_launcher = 0;
}

/* Follows the least of some times, but slowly gives way if they stay longer. */
static inline double kernlift_follow_least(double known, double sample) {
    return known <= 0 || sample < known ? sample : known + (kernlift_least(sample, 2 * known) - known) / 8;
}

/* The part of a lap in the launcher is all the device's, so there delays count too. */
static inline void kernlift_add_device_lap(kernlift_note *note, double rate, double in_launcher, int is_warm) {
    const double rest = kernlift_follow_least(note->rates[KERNLIFT_DEVICE_SIDE] - note->in_launcher, kernlift_most(rate - in_launcher, rate / 1e6));
    if (is_warm && kernlift_is_tried(note) && note->in_launcher > 0)
        note->in_launcher += (kernlift_least(in_launcher, 8 * note->in_launcher) - note->in_launcher) / (kernlift_has_lost(note) ? 2 : 8);
    else
        note->in_launcher = kernlift_follow_least(note->in_launcher, in_launcher);
    note->rates[KERNLIFT_DEVICE_SIDE] = note->in_launcher + rest;
}

/* A trial of long calls may take several runs, with a lap in each. */
static inline void kernlift_count_trial(kernlift_timing *timing, double work) {
    kernlift_note *note = &timing->note;
    const int length = kernlift_trial_length(note, work);
    timing->device_laps += timing->device_laps < length;
    if (!kernlift_is_tried(note)) note->trials += note->trials == 0 || length == KERNLIFT_TRIALS || timing->device_laps >= length;
}

static inline void kernlift_add_lap(const kernlift_lap *lap, double seconds) {
    kernlift_timing *timing = lap->timing;
    kernlift_note *note = &timing->note;
    const int side = lap->side, is_warm = side == KERNLIFT_CPU_SIDE || timing->device_laps > 0;
    if (!(seconds > 0)) return;
    if (kernlift_is_tried(note) && side == kernlift_faster_side(note))
        note->credit += seconds / (note->samples[!side] < 4 ? 50 : 200);
    else if (kernlift_is_tried(note) && note->rates[side] > 0 && !lap->is_queued)
        note->credit -= kernlift_most(0, kernlift_least(seconds - note->rates[side] * lap->work, 8 * note->rates[side] * lap->work));
    if (lap->is_queued) return;
    if (note->samples[side] == 0 && is_warm) kernlift_forget_side(note, side);
    if (side == KERNLIFT_DEVICE_SIDE) {
        kernlift_add_device_lap(note, seconds / lap->work, lap->in_launcher / lap->work, is_warm);
        kernlift_count_trial(timing, lap->work);
    } else {
        note->rates[side] = kernlift_follow_least(note->rates[side], seconds / lap->work);
    }
    note->samples[side] += note->samples[side] < UINT32_MAX;
    timing->is_changed = 1;
}

/* Gives a kernel that the CPU has never run the time that is guessed from a lap which ends `now`. */
static inline void kernlift_guess_from(const kernlift_lap *lap, double now) {
    const double seconds = now - lap->started + lap->saved;
    if (lap->saved == 0 || lap->timing->note.samples[KERNLIFT_CPU_SIDE] > 0 || !(seconds > 0)) return;
    lap->timing->note.rates[KERNLIFT_CPU_SIDE] = seconds / lap->work;
    lap->timing->is_changed = 1;
}

static inline void kernlift_take_lap(const kernlift_lap *lap, double now) {
    kernlift_guess_from(lap, now);
    kernlift_add_lap(lap, now - lap->started);
}

/* Lets calls of a new size start from what is known of a size near it. */
static inline void kernlift_inherit(kernlift_note *note, const kernlift_note *similar) {
    memcpy(note->rates, similar->rates, sizeof note->rates);
    note->in_launcher = similar->in_launcher;
    note->trials = similar->trials;
    note->device = similar->device;
}

/* Forgets the times of another device than this one. */
static inline void kernlift_change_device(kernlift_note *note, uint64_t device) {
    if (note->device && note->device != device) {
        kernlift_forget_side(note, KERNLIFT_DEVICE_SIDE);
        note->trials = 0;
    }
    note->device = device;
}

/* The side for a call whose kernel is ready to be launched. If it `is_short`, the CPU is timed before anything else. */
static inline int kernlift_next_side(kernlift_timing *timing, double work, int is_short) {
    kernlift_note *note = &timing->note;
    if (timing->calls == 0 && note->rates[KERNLIFT_CPU_SIDE] == 0 && is_short) {
        timing->probes = KERNLIFT_TRIALS;
        timing->probed = KERNLIFT_CPU_SIDE;
    } else if (timing->probes == 0 && kernlift_is_tried(note) && note->credit >= kernlift_probe_cost(note, work)) {
        note->credit = 0;
        timing->probes = kernlift_trial_length(note, work);
        timing->probed = !kernlift_faster_side(note);
    }
    if (timing->probes == 0) return kernlift_is_tried(note) ? kernlift_faster_side(note) : KERNLIFT_DEVICE_SIDE;
    timing->probes--;
    return timing->probed;
}

/* Whether a step that goes to the device has to be waited for, so that its lap tells how long it takes. One that
 * stays there `anyway`, or has won, is only timed now and then. */
static inline int kernlift_wants_device_lap(const kernlift_timing *timing, int anyway) {
    return timing->device_laps == 0 || !kernlift_is_tried(&timing->note) || (kernlift_has_lost(&timing->note) && !anyway) || timing->calls % 32 == 0;
}

/* What speaks for and against getting a kernel ready, in seconds. */
typedef struct {
    double cost;      /* of starting the driver and building the kernel, as far as that has not been done */
    double longest;   /* that the loops should wait for that */
    double elapsed;   /* in the loops of this run and in what is foreseen of them, less what earlier starts were set against */
    double last_run;  /* in those of the last run with the same arguments, at the CPU's speed */
    double last_gain; /* what the device saves of that */
    int is_huge;      /* this call has so much work that it cannot wait to be timed */
} kernlift_prospect;

/* A start may be in vain, so it has to be lost in this many times its cost, which makes it 5% of them. */
#define KERNLIFT_PATIENCE 20
/* The same for a single trial, whose result later runs have. */
#define KERNLIFT_TRIAL_PATIENCE 8

static inline int kernlift_pays_to_start(const kernlift_note *note, double work, const kernlift_prospect *prospect) {
    const double cost = prospect->cost, patience = kernlift_least(KERNLIFT_PATIENCE * cost, prospect->longest);
    if (kernlift_has_lost(note))
        return note->credit >= cost + kernlift_probe_cost(note, work) &&
               kernlift_most(prospect->elapsed, prospect->last_run) >= KERNLIFT_PATIENCE * cost;
    if (prospect->elapsed >= patience || (prospect->is_huge && note->samples[KERNLIFT_CPU_SIDE] == 0)) return 1;
    if (kernlift_is_tried(note)) return kernlift_most(kernlift_gain(note, work), prospect->last_gain) >= 1.5 * cost;
    return prospect->last_run >= patience * KERNLIFT_TRIAL_PATIENCE / KERNLIFT_PATIENCE;
}

/* Weighs a step that has run on a device which holds its block's data, and would have taken `on_cpu` seconds there.
 * Returns whether the block loses by the device. Kernels are queued, so only stretches of some length say anything. */
static inline int kernlift_keeps_losing(kernlift_account *account, double on_cpu, double seconds) {
    /* The host's own code is in both times, unless it does something rare such as output. */
    account->stretch.saved += on_cpu - account->busy - kernlift_least(seconds - account->busy, on_cpu);
    account->stretch.seconds += seconds;
    if (++account->stretch.laps < KERNLIFT_TRIALS || account->stretch.seconds < 0.02) return 0;
    account->balance += account->stretch.saved;
    account->losses = account->balance >= 0 ? 0 : account->losses + (account->stretch.saved < 0);
    memset(&account->stretch, 0, sizeof account->stretch);
    return account->losses >= KERNLIFT_TRIALS;
}

#endif
