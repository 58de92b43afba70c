/* kernlift runtime: whether another thread may run the program's code, for a loop with `atomic`,
 * `critical` or a reduction into a shared variable. Its kernel would not take turns with that thread.
 *
 * Linux lists a process's threads. All count but the driver's, and OpenMP's idle ones, which are known
 * by their answer to a parallel region. */
#ifndef KERNLIFT_THREADS_H
#define KERNLIFT_THREADS_H

#include "last_thread.h"

#ifdef KERNLIFT_LINUX
#define KERNLIFT_MAX_THREADS 1024
/* How often OpenMP is asked in vain about a new thread. */
#define KERNLIFT_MAX_PROBES 8
/* PF_EXITING, among the kernel's flags for a thread. */
#define KERNLIFT_EXITING 4

enum { KERNLIFT_THREAD_NEW, KERNLIFT_THREAD_CALLER, KERNLIFT_THREAD_USER, KERNLIFT_THREAD_IDLE, KERNLIFT_THREAD_HARMLESS };

typedef struct {
    long id;
    int kind;
} kernlift_thread;

typedef struct {
    char is_busy; /* atomic; guards the rest */
    int probes, count, answer_count;
    long answers[KERNLIFT_MAX_THREADS];
    kernlift_thread threads[KERNLIFT_MAX_THREADS], earlier[KERNLIFT_MAX_THREADS];
} kernlift_thread_list;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_thread_list, kernlift_thread_list_1);
/* Null unless the program has been built with OpenMP or OpenACC. LLVM's library has them too. */
extern int kernlift_omp_in_parallel(void) __asm__("omp_in_parallel") KERNLIFT_WEAK;
extern int kernlift_omp_max_threads(void) __asm__("omp_get_max_threads") KERNLIFT_WEAK;
extern int kernlift_omp_thread_limit(void) __asm__("omp_get_thread_limit") KERNLIFT_WEAK;
extern int kernlift_omp_active_levels(void) __asm__("omp_get_max_active_levels") KERNLIFT_WEAK;
extern void kernlift_omp_parallel(void (*)(void *), void *, unsigned threads, unsigned flags) __asm__("GOMP_parallel") KERNLIFT_WEAK;
#ifdef __cplusplus
}
#endif

enum { KERNLIFT_STAT_ID = 1, KERNLIFT_STAT_FLAGS = 9, KERNLIFT_STAT_THREADS = 20 };

/* A field of a file such as /proc/self/stat, or -1. The second field is a name in brackets. */
static inline long kernlift_stat_field(const char *path, int field) {
    char line[512];
    const char *at = line;
    kernlift_read_start(path, line, sizeof line);
    if (field != KERNLIFT_STAT_ID) at = strrchr(line, ')');
    for (; at && field > 2; field--) at = strchr(at + 1, ' ');
    return at && *at ? strtol(at, NULL, 10) : -1;
}

static inline long kernlift_thread_id(void) { return kernlift_stat_field("/proc/thread-self/stat", KERNLIFT_STAT_ID); }

/* A thread that has been joined stays in the list for a moment. */
static inline int kernlift_has_ended(long id) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", id);
    return (kernlift_stat_field(path, KERNLIFT_STAT_FLAGS) & KERNLIFT_EXITING) != 0;
}

/* Brings the list up to date. Returns whether it holds all the threads that there are. */
static inline int kernlift_list_threads(kernlift_thread_list *list) {
    const long total = kernlift_stat_field("/proc/self/stat", KERNLIFT_STAT_THREADS), caller = kernlift_thread_id();
    const int known = list->count;
    void *folder = kernlift_opendir("/proc/self/task");
    if (!folder) return 0;
    memcpy(list->earlier, list->threads, (size_t)known * sizeof *list->threads);
    list->count = 0;
    for (const kernlift_dirent *entry; list->count < KERNLIFT_MAX_THREADS && (entry = kernlift_readdir(folder)) != NULL;) {
        kernlift_thread thread = {atol(entry->name), KERNLIFT_THREAD_NEW};
        for (int at = 0; at < known; at++)
            if (list->earlier[at].id == thread.id) thread.kind = list->earlier[at].kind;
        if (thread.kind == KERNLIFT_THREAD_CALLER) thread.kind = KERNLIFT_THREAD_USER;
        if (thread.id == caller) thread.kind = KERNLIFT_THREAD_CALLER;
        if (thread.id > 0) list->threads[list->count++] = thread;
    }
    kernlift_closedir(folder);
    return caller > 0 && list->count == total;
}

static inline int kernlift_count_kind(const kernlift_thread_list *list, int kind) {
    int count = 0;
    for (int at = 0; at < list->count; at++) count += list->threads[at].kind == kind;
    return count;
}

/* What each thread of the region runs. */
static inline void kernlift_answer_probe(void *given) {
    kernlift_thread_list *list = (kernlift_thread_list *)given;
    const int at = __atomic_fetch_add(&list->answer_count, 1, __ATOMIC_RELAXED);
    if (at < KERNLIFT_MAX_THREADS) list->answers[at] = kernlift_thread_id();
}

/* Finds OpenMP's among the new threads, which the first thread of a process never is. A smaller team
 * than the pool would end threads, and their `threadprivate` variables with them. */
static inline void kernlift_probe_threads(kernlift_thread_list *list) {
    const int fresh = kernlift_count_kind(list, KERNLIFT_THREAD_NEW), idle = kernlift_count_kind(list, KERNLIFT_THREAD_IDLE);
    if (!kernlift_omp_parallel || list->probes == KERNLIFT_MAX_PROBES || list->threads[0].kind == KERNLIFT_THREAD_NEW ||
        kernlift_count_kind(list, KERNLIFT_THREAD_USER) > 0)
        return;
    list->answer_count = 0;
    kernlift_omp_parallel(kernlift_answer_probe, list, (unsigned)(1 + idle + fresh), 0);
    kernlift_list_threads(list);
    for (kernlift_thread *thread = list->threads; thread < list->threads + list->count; thread++)
        for (int at = 0; at < list->answer_count && at < KERNLIFT_MAX_THREADS; at++)
            if (thread->id == list->answers[at] && thread->kind != KERNLIFT_THREAD_CALLER) thread->kind = KERNLIFT_THREAD_IDLE;
    list->probes += kernlift_count_kind(list, KERNLIFT_THREAD_NEW) > 0;
    for (int at = 0; at < list->count; at++)
        if (list->threads[at].kind == KERNLIFT_THREAD_NEW) list->threads[at].kind = KERNLIFT_THREAD_USER;
}

/* Whether all other threads are known not to run the program's code. Holds only on a list that was
 * complete after the last of them was judged, as one may start another before it ends. */
static inline int kernlift_classify_threads(kernlift_thread_list *list) {
    for (int round = 0; round < 4; round++) {
        const int is_complete = kernlift_list_threads(list);
        int is_settled = 1;
        for (kernlift_thread *thread = list->threads; thread < list->threads + list->count; thread++) {
            if (thread->kind != KERNLIFT_THREAD_NEW && thread->kind != KERNLIFT_THREAD_USER) continue;
            is_settled = 0;
            if (kernlift_is_driver_thread(thread->id) || kernlift_has_ended(thread->id)) thread->kind = KERNLIFT_THREAD_HARMLESS;
        }
        if (is_complete && is_settled) return 1;
        if (kernlift_count_kind(list, KERNLIFT_THREAD_NEW) > 0) kernlift_probe_threads(list);
        if (round > 0 && kernlift_count_kind(list, KERNLIFT_THREAD_USER) + kernlift_count_kind(list, KERNLIFT_THREAD_NEW) > 0) break;
    }
    return 0;
}

/* Whether no other thread can run the program's code. */
static inline int kernlift_is_only_thread(void) {
    kernlift_thread_list *list = &kernlift_thread_list_1;
    int is_alone;
    if ((kernlift_omp_in_parallel && kernlift_omp_in_parallel()) || __atomic_test_and_set(&list->is_busy, __ATOMIC_ACQUIRE)) return 0;
    is_alone = kernlift_classify_threads(list);
    __atomic_clear(&list->is_busy, __ATOMIC_RELEASE);
    return is_alone;
}

KERNLIFT_API int kernlift_is_alone(void) { return !kernlift_omp_in_parallel || kernlift_is_only_thread(); }

KERNLIFT_API int kernlift_has_team(void) {
    return kernlift_omp_max_threads && kernlift_omp_in_parallel && kernlift_omp_max_threads() > 1 && !kernlift_omp_in_parallel();
}

KERNLIFT_API int kernlift_team_size(int asked) {
    int size;
    if (!kernlift_omp_max_threads || !kernlift_omp_thread_limit || !kernlift_omp_active_levels) return asked > 0 ? asked : 1;
    size = asked > 0 ? asked : kernlift_omp_max_threads();
    if (size > kernlift_omp_thread_limit()) size = kernlift_omp_thread_limit();
    return kernlift_omp_active_levels() == 0 ? 1 : size < KERNLIFT_MAX_THREADS ? size : KERNLIFT_MAX_THREADS;
}
#else
/* Elsewhere there is no telling, and such loops stay on the CPU. */
static inline int kernlift_is_only_thread(void) { return 0; }
KERNLIFT_API int kernlift_is_alone(void) { return 0; }
KERNLIFT_API int kernlift_has_team(void) { return 0; }
KERNLIFT_API int kernlift_team_size(int asked) { return asked > 0 && asked <= 1024 ? asked : 1; }
#endif

#endif
