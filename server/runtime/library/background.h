/* kernlift runtime: builds kernels in a child process while their loops go on, so that the driver's cache has them.
 *
 * A thread would not do. A driver that compiles takes signal handlers, draws random numbers, runs a linker and cannot
 * be left at exit. This child sends no signal when it ends, `wait` does not see it, no handler of `pthread_atfork` runs
 * for it, it holds none of the program's files, and nothing waits for it. The caller of these functions has the lock. */
#ifndef KERNLIFT_BACKGROUND_H
#define KERNLIFT_BACKGROUND_H

#include "ledger.h"
#include "loaded.h"
#include "shortages.h"

/* The seconds of loops from which a child is worth its cost. It then ends about when they are worth the driver's start. */
#define KERNLIFT_BACKGROUND_FROM 0.4
/* The seconds that a gigabyte of the program's memory costs, whose pages are copied as it writes them meanwhile. */
#define KERNLIFT_COPYING_SECONDS 0.5
#define KERNLIFT_NEVER 1e30
/* It gives way to all other work. */
#ifndef KERNLIFT_NICENESS
#define KERNLIFT_NICENESS 19
#endif

/* Returns whether the kernel has been built. */
typedef int (*kernlift_builder)(const kernlift_buildable *buildable);

#ifdef KERNLIFT_LINUX
#define KERNLIFT_HAS_BACKGROUND 1

typedef struct {
    kernlift_ledger *ledger;
    kernlift_builder build;
} kernlift_errand;

enum { KERNLIFT_ALL_BUILT, KERNLIFT_NOT_BUILT, KERNLIFT_NOT_ITS_TURN };

/* Whether no other child that keeps its notes here is at work. Many short runs would otherwise leave as many of them. */
static inline int kernlift_takes_turn_to_build(const char *notes) {
    const int alone = 2, at_once = 4;
    char path[KERNLIFT_PATH_SIZE + 8];
    FILE *lock;
    snprintf(path, sizeof path, "%s.lock", notes);
    kernlift_make_folders(path);
    return !(lock = fopen(path, "ae")) || kernlift_flock(kernlift_fileno(lock), alone | at_once) == 0 || errno != EAGAIN;
}

static inline int kernlift_run_errand(void *context) {
    const kernlift_errand *errand = (const kernlift_errand *)context;
    const kernlift_mask real_time = {~(uint64_t)0 << (KERNLIFT_SIGNALS - 1), {0}};
    kernlift_ledger *ledger = errand->ledger;
    FILE *score;
    int has_failed = 0;
    kernlift_syscall(436 /* close_range */, 0L, (long)INT_MAX, 0L);
    kernlift_unlock();
    kernlift_isolate_child();
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &real_time, NULL);
    if (ledger->path && !kernlift_takes_turn_to_build(ledger->path)) _Exit(KERNLIFT_NOT_ITS_TURN);
    kernlift_prctl(15 /* PR_SET_NAME */, "kernlift-build");
    kernlift_setpriority(0 /* PRIO_PROCESS */, 0, kernlift_getpriority(0, 0) + KERNLIFT_NICENESS);
    /* If memory runs out, the system ends this process before the program. */
    if ((score = fopen("/proc/self/oom_score_adj", "w")) != NULL) fputs("1000", score), fclose(score);
    for (int at = 0; at < KERNLIFT_BUCKETS; at++)
        for (kernlift_timing *timing = ledger->buckets[at]; timing; timing = timing->next) timing->is_changed = 0;
    for (const kernlift_buildable *buildable = ledger->buildables; buildable; buildable = buildable->next) {
        if (errand->build(buildable))
            buildable->launcher->note.is_built = buildable->launcher->is_changed = 1;
        else
            has_failed = 1;
    }
    kernlift_save_ledger(ledger, NULL);
    _Exit(has_failed ? KERNLIFT_NOT_BUILT : KERNLIFT_ALL_BUILT);
}

/* Whether a child would share a device's memory with the program, or keep a mapped file open and so locked. Files
 * with code in them, and those of the system, are taken to have no lock. */
static inline int kernlift_maps_files(void) {
    char line[512], rights[5];
    FILE *maps = fopen("/proc/self/maps", "re");
    unsigned long long file = 0, next;
    int is_found = !maps, is_data = 0;
    while (!is_found && fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%*s %4s %*s %*s %llu", rights, &next) != 2 || next == 0 || strstr(line, " /dev/zero")) continue;
        /* The mappings of a module follow each other. */
        if (next != file) is_found = is_data, is_data = !strstr(line, " /usr/");
        is_data &= rights[2] != 'x';
        file = next;
    }
    if (maps) fclose(maps);
    return is_found || is_data;
}

/* Whether the executable calls a function of the `exec` family, after which a child's end would raise SIGCHLD. */
static inline int kernlift_may_exec(kernlift_loaded *module, size_t size, void *nothing) {
    (void)size, (void)nothing;
    return !*module->path && (kernlift_links_name(module, "execl", 5) || kernlift_links_name(module, "execv", 5));
}

/* Returns the child's number, or 0. */
static inline int kernlift_start_child(kernlift_errand *errand) {
    const kernlift_mask all = {~(uint64_t)0, {0}};
    char *stack = (char *)malloc(KERNLIFT_DRIVER_STACK);
    kernlift_mask before;
    int ends[2], child = 0;
    if (stack && kernlift_pipe2(ends, 02000000 /* O_CLOEXEC */) == 0) {
        kernlift_pollfd closed = {ends[0], 0, 0};
        kernlift_sigmask(KERNLIFT_SIG_SETMASK, &all, &before);
        child = kernlift_clone(kernlift_run_errand, stack + KERNLIFT_DRIVER_STACK, 0, errand);
        kernlift_close_descriptor(ends[1]);
        /* Until the child has closed the program's files, their locks would outlast the program's own closing. */
        kernlift_poll(&closed, 1, 1000);
        kernlift_close_descriptor(ends[0]);
        kernlift_sigmask(KERNLIFT_SIG_SETMASK, &before, NULL);
    }
    free(stack);
    return child > 0 ? child : 0;
}

/* Starts a child for the kernels on the list, unless it would cost too much beside these seconds of loops. */
static inline void kernlift_start_builder(kernlift_ledger *ledger, kernlift_builder build, double seconds) {
    kernlift_errand errand = {ledger, build};
    char status[2048];
    kernlift_read_start("/proc/self/status", status, sizeof status);
    ledger->builds_from = KERNLIFT_PATIENCE * KERNLIFT_COPYING_SECONDS * (double)kernlift_status_field(status, "\nRssAnon:", 10) / (1 << 20);
    if (seconds < ledger->builds_from) return;
    if (kernlift_has_stack() && !kernlift_find_shortages(0) && !kernlift_maps_files() && !kernlift_each_loaded(kernlift_may_exec, NULL))
        ledger->builder = kernlift_start_child(&errand);
    if (!ledger->builder) ledger->builds_from = KERNLIFT_NEVER;
    ledger->next_build = 2 * ledger->elapsed + KERNLIFT_BACKGROUND_FROM;
    for (kernlift_buildable *buildable = ledger->buildables; buildable; buildable = buildable->next) buildable->is_tried = 1;
}

/* Takes note of a child that has ended. */
static inline void kernlift_look_at_builder(kernlift_ledger *ledger) {
    const int no_hang = 1, without_signal = INT_MIN; /* __WCLONE */
    int status = -1;
    if (!ledger->builder || kernlift_waitpid(ledger->builder, &status, no_hang | without_signal) == 0) return;
    ledger->builder = 0;
    if (status == KERNLIFT_NOT_ITS_TURN << 8) return;
    if (status != 0) ledger->builds_from = KERNLIFT_NEVER;
    for (kernlift_buildable **link = &ledger->buildables; *link;) {
        kernlift_buildable *buildable = *link;
        if (buildable->is_tried) {
            if (status == 0) buildable->launcher->note.is_built = buildable->launcher->is_changed = 1;
            *link = buildable->next;
            free(buildable);
        } else {
            link = &buildable->next;
        }
    }
}
#else
#define KERNLIFT_HAS_BACKGROUND 0
static inline void kernlift_start_builder(kernlift_ledger *ledger, kernlift_builder build, double seconds) { (void)ledger, (void)build, (void)seconds; }
static inline void kernlift_look_at_builder(kernlift_ledger *ledger) { (void)ledger; }
#endif

#endif
