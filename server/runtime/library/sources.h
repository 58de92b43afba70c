/* kernlift runtime: whether the program was built from the sources that its kernel was made from.
 *
 * A guard hands over where it stands (source_origin.h) and the kernel's manifest. The sources are read once, when a
 * device is first about to be used. -DKERNLIFT_SYNCED says that `kernlift sync --check` has just passed. */
#ifndef KERNLIFT_SOURCES_H
#define KERNLIFT_SOURCES_H

#include "source_rivals.h"

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(long, kernlift_has_warned_of_sources_1);
#ifdef __cplusplus
}
#endif

/* The nearest place from which `name` leads to a file with this `text`: the folder of the program at `path`, or one
 * above it. The caller frees it. */
static inline char *kernlift_find_source(const char *path, const char *name, const char *text, char **beside) {
    for (char *cut = *beside = kernlift_path_in("", path); cut;) {
        size_t size;
        char *source = kernlift_path_in(*beside, name), *found = kernlift_read_file(source, &size);
        const int is_there = found && strstr(found, text);
        free(found);
        if (is_there) return source;
        free(source);
        if ((cut = strrchr(*beside, '/')) != NULL) *cut = '\0';
    }
    return NULL;
}

/* Judges the sources with the guard's file at `source`, as it is found from the folder of `beside`. */
static inline void kernlift_judge_from(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *beside, const char *source, const char *program) {
    if (!guard->source) guard->source = kernlift_path_in("", source);
    kernlift_judge_units(inquiry, guard, source);
    KERNLIFT_EACH_LINE(caller, inquiry->manifest, "caller ") kernlift_judge_caller(inquiry, guard, source, caller);
    if (strncmp(inquiry->file, inquiry->compiled, (size_t)kernlift_line_length(inquiry->file) + 1) != 0) {
        char *start = NULL, *includer = kernlift_find_source(inquiry->file[0] == '/' ? program : beside, inquiry->compiled, "", &start);
        if (includer) kernlift_judge_includer(inquiry, guard, source, includer);
        else kernlift_object_to_missing(guard, inquiry->compiled);
        free(includer);
        free(start);
    }
    if (!*guard->objection) kernlift_judge_new_sources(inquiry, guard, source);
    /* A wrapper has no loop to leave a doubt to, and tells only its file. */
    if (!*guard->objection && inquiry->compiled != inquiry->file) kernlift_judge_copies(inquiry, guard, beside, source);
}

/* A relative name may have been given to the compiler in the current folder, or in the program's or one above it. */
static inline void kernlift_judge_sources(kernlift_inquiry *inquiry, kernlift_guard *guard) {
    const char *name = inquiry->manifest + strlen("guard ");
    char *path = kernlift_find_program(inquiry->modules), *besides[2] = {NULL, NULL}, *sources[2] = {NULL, NULL};
    int judged = 0;
    inquiry->macro = kernlift_path_from("", name, strcspn(name, " \n"));
    if (inquiry->macro && path && (stat(path, &inquiry->program) == 0 || stat("/proc/thread-self/exe", &inquiry->program) == 0))
        for (int at = 0; at < 2; at++) sources[at] = kernlift_find_source(at == 0 ? path : "", inquiry->file, inquiry->macro, &besides[at]);
    for (int at = 0; at < 2 && !*guard->objection; at++) {
        struct stat status;
        if (!sources[at] || stat(sources[at], &status) != 0 || !kernlift_was_saved_at(&status, inquiry->saved)) continue;
        if (!judged++ || !kernlift_is_same_file(sources[0], sources[1])) kernlift_judge_from(inquiry, guard, besides[at], sources[at], path);
    }
    if (!judged && (sources[0] || sources[1])) {
        const char *source = sources[0] ? sources[0] : sources[1];
        kernlift_judge_units(inquiry, guard, source);
        KERNLIFT_OBJECT(guard, "the program was built from another copy or version of %.300s; build it again from this one", source);
    }
    if (!judged) kernlift_object_to_missing(guard, inquiry->file);
    for (int at = 0; at < 2; at++) free(sources[at]), free(besides[at]);
    free(inquiry->macro);
    free(path);
}

#ifdef __GNUC__
__attribute__((__cold__)) /* which also makes it quicker to compile */
#endif
static inline void kernlift_judge_guard(kernlift_guard *guard, int is_synced) {
    const char *compiled = kernlift_next_line(guard->file);
    kernlift_inquiry inquiry;
    kernlift_link link;
    memset(&inquiry, 0, sizeof inquiry);
    inquiry.manifest = guard->manifest;
    inquiry.file = guard->file;
    inquiry.compiled = *compiled ? compiled : guard->file;
    inquiry.saved = kernlift_next_line(compiled);
    if (!is_synced || strstr(guard->manifest, "\nlink ")) inquiry.modules = kernlift_list_modules(guard->manifest);
    for (const char *at = guard->manifest; !*guard->objection && (at = kernlift_next_link(&link, at, *compiled ? compiled : NULL, inquiry.modules)) != NULL;)
        kernlift_judge_link(&link, guard->objection, sizeof guard->objection);
    if (!is_synced && !*guard->objection) kernlift_judge_sources(&inquiry, guard);
    kernlift_free_modules(inquiry.modules);
}

/* What was found when the guard first came here, or NULL if there is no memory. */
static inline const kernlift_guard *kernlift_judged(const char *file, const char *manifest, int is_synced) {
    static kernlift_guard *judged;
    kernlift_guard *guard;
    const int saved_errno = errno;
    kernlift_lock();
    for (guard = judged; guard && (guard->file != file || guard->manifest != manifest);) guard = guard->next;
    if (!guard && (guard = (kernlift_guard *)calloc(1, sizeof *guard)) != NULL) {
        guard->file = file;
        guard->manifest = manifest;
        guard->next = judged;
        judged = guard;
        kernlift_judge_guard(guard, is_synced);
    }
    kernlift_unlock();
    errno = saved_errno;
    return guard;
}

/* Why the kernel behind a guard may not run, or NULL. */
static inline const char *kernlift_objection_to_sources(const char *file, const char *manifest, int is_synced) {
    const kernlift_guard *guard = kernlift_judged(file, manifest, is_synced);
    return !guard ? "the host is out of memory" : *guard->objection ? guard->objection : NULL;
}

/* Says once in a process why a kernel is not used. */
static inline void kernlift_warn_of_sources(const char *name, const char *objection) {
    const int saved_errno = errno;
    if (KERNLIFT_LOAD(kernlift_has_warned_of_sources_1)) return;
    KERNLIFT_STORE(kernlift_has_warned_of_sources_1, 1);
    fprintf(stderr, "kernlift: %s runs on the CPU, as %s\n", name, objection);
    errno = saved_errno;
}

#ifdef KERNLIFT_SYNCED
#define KERNLIFT_IS_SYNCED 1
#else
#define KERNLIFT_IS_SYNCED 0
#endif

/* What a guard calls before a launcher whose runtime does not look at the sources itself. */
#define KERNLIFT_CHECK_SOURCES(launcher, name)                                                                        \
    KERNLIFT_LAUNCHER int kernlift_guard_##launcher(const char *file, const char *manifest) {                         \
        const int is_wanted = kernlift_get_settings()->mode != KERNLIFT_MODE_CPU;                                     \
        const char *objection = is_wanted ? kernlift_objection_to_sources(file, manifest, KERNLIFT_IS_SYNCED) : NULL; \
        if (objection) kernlift_warn_of_sources(name, objection);                                                     \
        return !objection;                                                                                            \
    }

#endif
