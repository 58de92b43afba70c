/* kernlift runtime: all the timings of a process, which it takes over from earlier runs and leaves to later ones.
 * The caller of these functions has the lock. */
#ifndef KERNLIFT_LEDGER_H
#define KERNLIFT_LEDGER_H

#include "clock.h"
#include "driver.h"
#include "notes.h"

/* A run whose loops take fewer seconds leaves no notes. */
#define KERNLIFT_NOTABLE_RUN 0.2
#define KERNLIFT_BUCKETS 128

/* Kernels that a child process may build (background.h). */
typedef struct kernlift_buildable {
    struct kernlift_buildable *next;
    kernlift_timing *launcher;
    kernlift_unit unit;
    void *kernel;
    int is_tried;
} kernlift_buildable;

typedef struct kernlift_ledger {
    int is_open, process;
    uint64_t surroundings;
    char *path;
    kernlift_notes earlier;
    kernlift_note run; /* as the last one with these arguments has left it */
    kernlift_timing *buckets[KERNLIFT_BUCKETS];
    double elapsed; /* in loops, less what the starts so far were set against */
    double setup;   /* what those have taken */

    kernlift_buildable *buildables;
    int builder;        /* the child that is at work, or 0 */
    double builds_from; /* the seconds of loops, past or foreseen, that are worth what one costs */
    double next_build;  /* the `elapsed` before which no further one starts */
} kernlift_ledger;

typedef struct {
    kernlift_ledger of[2]; /* OpenCL and CUDA */
} kernlift_ledgers;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_ledgers, kernlift_ledgers_1);
#ifdef __cplusplus
}
#endif

static inline kernlift_timing *kernlift_find_timing(const kernlift_ledger *ledger, uint64_t key) {
    kernlift_timing *timing = ledger->buckets[key % KERNLIFT_BUCKETS];
    while (timing && timing->note.key != key) timing = timing->next;
    return timing;
}

/* NULL if there is no memory. */
static inline kernlift_timing *kernlift_timing_of(kernlift_ledger *ledger, uint64_t key) {
    kernlift_timing *timing = kernlift_find_timing(ledger, key);
    const kernlift_note *earlier;
    if (timing || !(timing = (kernlift_timing *)calloc(1, sizeof *timing))) return timing;
    if ((earlier = kernlift_find_note(&ledger->earlier, key)) != NULL) timing->note = *earlier;
    timing->note.key = key;
    timing->next = ledger->buckets[key % KERNLIFT_BUCKETS];
    return ledger->buckets[key % KERNLIFT_BUCKETS] = timing;
}

/* That of a kernel's calls whose work is between the same two powers of two. */
static inline kernlift_timing *kernlift_timing_at_size(kernlift_ledger *ledger, uint64_t kernel, double work) {
    const int distances[] = {1, -1, 2, -2};
    kernlift_timing *timing;
    for (int size = 0; work >= 2 && size < 100; size++, work /= 2) kernel++;
    timing = kernlift_timing_of(ledger, kernel);
    for (int at = 0; at < 4 && timing && timing->calls == 0 && timing->note.trials + timing->note.samples[KERNLIFT_CPU_SIDE] == 0; at++) {
        const kernlift_timing *known = kernlift_find_timing(ledger, kernel + (uint64_t)distances[at]);
        const kernlift_note *similar = known ? &known->note : kernlift_find_note(&ledger->earlier, kernel + (uint64_t)distances[at]);
        if (similar && kernlift_is_tried(similar)) kernlift_inherit(&timing->note, similar);
    }
    return timing;
}

#ifdef KERNLIFT_LINUX
/* Writes the notes that have changed, and that of the `run` unless it is NULL. */
static inline void kernlift_save_ledger(const kernlift_ledger *ledger, const kernlift_note *run) {
    kernlift_notes fresh = {ledger->path ? (kernlift_note *)malloc(KERNLIFT_MAX_NOTES * sizeof *run) : NULL, 0};
    if (!fresh.items) return;
    if (run) fresh.items[fresh.count++] = *run;
    for (int at = 0; at < KERNLIFT_BUCKETS; at++)
        for (const kernlift_timing *timing = ledger->buckets[at]; timing && fresh.count < KERNLIFT_MAX_NOTES; timing = timing->next)
            if (timing->is_changed) fresh.items[fresh.count++] = timing->note;
    for (kernlift_note *note = fresh.items; note < fresh.items + fresh.count; note++) {
        /* No run should be many times slower than the one before, for a look at the CPU. */
        if (!kernlift_has_lost(note)) note->credit = 0;
        note->check = kernlift_checksum(note);
    }
    kernlift_write_notes(ledger->path, &fresh);
    free(fresh.items);
}

/* Sums up a run that ends `now`. */
static inline void kernlift_close_ledger(kernlift_ledger *ledger, double now) {
    kernlift_note run = ledger->run;
    double seconds = 0, gain = 0, gain_of_blocks = 0;
    for (int at = 0; at < KERNLIFT_BUCKETS; at++) {
        for (kernlift_timing *timing = ledger->buckets[at]; timing; timing = timing->next) {
            /* Such a lap has all the program's output in it, so it only counts where there is no other. */
            if (timing->calls == 1 && timing->last.timing) kernlift_take_lap(&timing->last, now);
            seconds += kernlift_own_share(timing, timing->work, timing->work * kernlift_cpu_rate(&timing->note));
            gain += kernlift_gain(&timing->note, timing->work);
            if (timing->is_block && timing->note.samples[KERNLIFT_CPU_SIDE] > 0)
                gain_of_blocks += kernlift_gain(&timing->note, timing->last.work * (double)timing->calls);
        }
    }
    run.rates[KERNLIFT_CPU_SIDE] = seconds;
    /* Steps that are timed apart gain less than they do together. */
    run.rates[KERNLIFT_DEVICE_SIDE] = seconds - kernlift_most(gain, gain_of_blocks);
    /* One that has had to compile says little about the next. */
    if (ledger->setup > 0) run.setup = kernlift_least(ledger->setup, 1.5 * run.setup);
    if (kernlift_most(seconds, ledger->run.rates[KERNLIFT_CPU_SIDE]) >= KERNLIFT_NOTABLE_RUN) kernlift_save_ledger(ledger, &run);
}

static inline void kernlift_close_ledgers(void) {
    const int saved_errno = errno;
    kernlift_caller caller;
    /* A signal's handler may have called exit while its thread had the lock. */
    if (!KERNLIFT_TRY_LOCK(&kernlift_lock_1)) return;
    kernlift_save_caller(&caller);
    for (kernlift_ledger *ledger = kernlift_ledgers_1.of; ledger < kernlift_ledgers_1.of + 2; ledger++) {
        if (ledger->path && ledger->process == kernlift_getpid()) kernlift_close_ledger(ledger, kernlift_now());
        ledger->process = 0;
    }
    kernlift_restore_caller(&caller);
    kernlift_unlock();
    errno = saved_errno;
}

/* In a child, the thread that had it is gone. */
static inline void kernlift_renew_lock(void) { pthread_mutex_init(&kernlift_lock_1, NULL); }
#endif

static inline kernlift_ledger *kernlift_ledger_of(const kernlift_call *call) {
    const int is_cuda = call->unit.code != NULL;
    kernlift_ledger *ledger = &kernlift_ledgers_1.of[is_cuda];
    const kernlift_note *run;
    if (ledger->is_open) return ledger;
    ledger->is_open = 1;
    ledger->path = kernlift_notes_path();
    ledger->earlier = kernlift_read_notes(ledger->path);
    ledger->surroundings = kernlift_hash_surroundings(KERNLIFT_FIRST_HASH + (uint64_t)is_cuda);
    ledger->run.key = kernlift_hash_arguments(ledger->surroundings);
    /* Until it has been timed. */
    ledger->run.setup = is_cuda ? 0.3 : 0.08;
    if ((run = kernlift_find_note(&ledger->earlier, ledger->run.key)) != NULL) ledger->run = *run;
#ifdef KERNLIFT_LINUX
    ledger->process = kernlift_getpid();
    kernlift_after_fork(kernlift_renew_lock);
    if (ledger->path) atexit(kernlift_close_ledgers);
#endif
    return ledger;
}

#endif
