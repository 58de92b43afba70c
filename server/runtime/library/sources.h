/* kernlift runtime: whether the program was built from the sources that its kernel was made from.
 *
 * A guard hands over its file's name and the kernel's manifest. The sources are read once, when a
 * device is first about to be used. -DKERNLIFT_SYNCED says that `kernlift sync --check` has just passed. */
#ifndef KERNLIFT_SOURCES_H
#define KERNLIFT_SOURCES_H

#include "linkage.h"

#include <sys/stat.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

/* What a guard has handed over, and why its kernel may not run, if that is so. */
typedef struct kernlift_guard {
    const char *file, *manifest;
    struct kernlift_guard *next;
    char objection[2 * KERNLIFT_REASON_SIZE];
    int is_built_after_edit; /* that is certain, and not just a doubt */
} kernlift_guard;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(long, kernlift_has_warned_of_sources_1);
#ifdef __cplusplus
}
#endif

#ifdef KERNLIFT_SYNCED
static inline void kernlift_judge_sources(kernlift_guard *guard) { (void)guard; }
#else
#include "source_pieces.h"

#if defined(__APPLE__)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (status).st_##kind##timespec.tv_nsec)
#elif defined(st_mtime)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (status).st_##kind##tim.tv_nsec)
#elif defined(__GLIBC__)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (long long)(status).st_##kind##timensec)
#else
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time)
#endif

/* The program or the library that holds `address`. The caller frees its path. */
static inline char *kernlift_find_program(const void *address) {
#if defined(_WIN32) || defined(__APPLE__)
    uint32_t size = 4096;
    char *path = (char *)calloc(size, 1);
#ifdef _WIN32
    if (path) GetModuleFileNameA(NULL, path, size - 1);
#else
    if (path) _NSGetExecutablePath(path, &size);
#endif
    return (void)address, path;
#else
    size_t size;
    /* Those of /proc/self are empty once main has called pthread_exit. */
    char *maps = kernlift_read_file("/proc/thread-self/maps", &size), *path = NULL;
    for (char *line = maps, *end; line && (end = strchr(line, '\n')) != NULL; line = end + 1) {
        const unsigned long long low = strtoull(line, &line, 16), high = strtoull(line + 1, &line, 16);
        const char *name = line + strcspn(line, "/\n");
        if (low <= (uintptr_t)address && (uintptr_t)address < high) path = kernlift_path_from("", name, (size_t)(end - name));
    }
    free(maps);
    return path;
#endif
}

/* Whether a source may have been another when the program was built, as after an edit that has been taken back. */
static inline int kernlift_is_newer(const char *source, const struct stat *program) {
    const long long built = KERNLIFT_FILE_TIME(*program, m), placed = KERNLIFT_FILE_TIME(*program, c);
    struct stat status;
    if (stat(source, &status) != 0) return 1;
    /* A file that is moved back keeps its time. So does the copy of a whole project, whose program was placed later. */
    if (placed - built < 20000000 && KERNLIFT_FILE_TIME(status, c) > placed) return 1;
    return KERNLIFT_FILE_TIME(status, m) >= built + (built % 1000000000 == 0);
}

/* What follows `keyword` in a line of a manifest, or NULL. */
static inline const char *kernlift_after_keyword(const char *line, const char *keyword) {
    return strncmp(line, keyword, strlen(keyword)) == 0 ? line + strlen(keyword) : NULL;
}

static inline int kernlift_line_length(const char *line) { return (int)strcspn(line, "\n"); }

static inline void kernlift_object_to_missing(kernlift_guard *guard, const char *path) {
    snprintf(guard->objection, sizeof guard->objection,
             "%.*s is not here to be compared with the kernel; run the program beside its sources, or build it with "
             "`kernlift sync --check` and -DKERNLIFT_SYNCED", kernlift_line_length(path), path);
}

/* Whether the unit has the names of a `count` line as often as that says. */
static inline int kernlift_has_count(kernlift_reader *unit, const char *line) {
    kernlift_list names = {NULL, 0, 0};
    long count = strtol(line, NULL, 10);
    kernlift_tokenize(unit, line, (size_t)kernlift_line_length(line), 0, &names);
    for (int name = 1; name < names.count; name++) {
        const uint32_t hash = KERNLIFT_NTH(kernlift_token, names, name).hash;
        for (int at = 0; at < unit->code.count; at++) count -= KERNLIFT_NTH(kernlift_token, unit->code, at).hash == hash;
        for (int at = 0; at < unit->words.count; at++) count -= KERNLIFT_NTH(kernlift_token, unit->words, at).hash == hash;
    }
    free(names.items);
    return count == 0;
}

/* Judges one unit: the file `name` from the folder of the guard's `source`, and the manifest's lines up to the next unit. */
static inline void kernlift_judge_unit(kernlift_guard *guard, const char *source, const char *name, const char *line,
                                       const char *macro, const struct stat *program) {
    kernlift_reader unit;
    kernlift_matcher state;
    kernlift_list followed = {NULL, 0, 0};
    const char *rest, *changed = NULL, *counted = NULL;
    memset(&unit, 0, sizeof unit);
    memset(&state, 0, sizeof state);
    unit.guard = macro;
    state.unit = &unit;
    for (; *line && !kernlift_after_keyword(line, "unit "); line += kernlift_line_length(line) + 1) {
        if ((rest = kernlift_after_keyword(line, "folder ")) != NULL) {
            char *path = kernlift_path_from(source, rest, (size_t)kernlift_line_length(rest));
            char **folder = path ? KERNLIFT_PUSH(&unit, char *, unit.folders) : NULL;
            if (folder) *folder = path;
            else free(path);
        } else if ((rest = kernlift_after_keyword(line, "header ")) != NULL) {
            kernlift_read_source(&unit, kernlift_path_from(source, rest, (size_t)kernlift_line_length(rest)), 1);
        } else if ((rest = kernlift_after_keyword(line, "count ")) != NULL) {
            counted = rest;
        } else if ((rest = kernlift_after_keyword(line, "follow ")) != NULL) {
            kernlift_tokenize(&unit, rest, (size_t)kernlift_line_length(rest), 0, &followed);
        } else if (strspn(line, "0123456789abcdef") == 8) {
            kernlift_listed *listed = KERNLIFT_PUSH(&unit, kernlift_listed, state.listed);
            if (listed) listed->key = (uint32_t)strtoul(line, NULL, 16), listed->name = line + 9;
        }
    }
    if (!kernlift_read_source(&unit, name ? kernlift_path_from(source, name, (size_t)kernlift_line_length(name)) : kernlift_path_from("", source, strlen(source)), 0))
        kernlift_object_to_missing(guard, name ? name : source);
    kernlift_compare_unit(&state, &followed);
    for (int at = state.listed.count; at-- > 0;)
        if (!KERNLIFT_NTH(kernlift_listed, state.listed, at).is_found) changed = KERNLIFT_NTH(kernlift_listed, state.listed, at).name;
    if (!changed && counted && !kernlift_has_count(&unit, counted)) changed = "the use of errno or of the floating-point flags";
    if (!changed && state.has_intruder) changed = "something that the loop relies on";
    if (unit.is_out_of_memory) snprintf(guard->objection, sizeof guard->objection, "the host is out of memory");
    if (changed && !*guard->objection) {
        snprintf(guard->objection, sizeof guard->objection, "%.*s has changed; run `kernlift sync` and build again",
                 kernlift_line_length(changed), changed);
        guard->is_built_after_edit = 1;
        for (int at = 0; at < unit.files.count; at++)
            if (kernlift_is_newer(KERNLIFT_NTH(kernlift_source_file, unit.files, at).path, program)) guard->is_built_after_edit = 0;
    }
    for (int at = 0; at < unit.files.count && !*guard->objection; at++) {
        const kernlift_source_file *file = &KERNLIFT_NTH(kernlift_source_file, unit.files, at);
        if (file->is_watched && kernlift_is_newer(file->path, program))
            snprintf(guard->objection, sizeof guard->objection, "%.300s is newer than the program; build again", file->path);
    }
    free(followed.items);
    free(state.listed.items);
    kernlift_free_unit(&unit);
}

/* Judges the guard's file as it is found from the folder of `beside`. Returns whether it is there, with the guard in it. */
static inline int kernlift_judge_from(kernlift_guard *guard, const char *beside, const char *macro, const struct stat *program) {
    size_t size;
    char *source = kernlift_path_from(beside, guard->file, strlen(guard->file)), *text = kernlift_read_file(source, &size);
    const int is_there = text && strstr(text, macro);
    free(text);
    for (const char *line = guard->manifest; is_there && *line && !*guard->objection; line += kernlift_line_length(line) + 1)
        if (line == guard->manifest || kernlift_after_keyword(line, "unit "))
            kernlift_judge_unit(guard, source, kernlift_after_keyword(line, "unit "), line + kernlift_line_length(line) + 1, macro, program);
    free(source);
    return is_there;
}

/* A relative name may have been given to the compiler in the current folder, or in the program's or one above it. */
#ifdef __GNUC__
__attribute__((__cold__)) /* which also makes it quicker to compile */
#endif
static inline void kernlift_judge_sources(kernlift_guard *guard) {
    const char *name = guard->manifest + strlen("guard ");
    char *macro = kernlift_path_from("", name, (size_t)kernlift_line_length(name)), *path = kernlift_find_program(guard->manifest), *cut;
    struct stat program;
    int is_found = 0;
    if (macro && path && (stat(path, &program) == 0 || stat("/proc/thread-self/exe", &program) == 0)) {
        while (!(is_found = kernlift_judge_from(guard, path, macro, &program)) && (cut = strrchr(path, '/')) != NULL) *cut = '\0';
        is_found |= kernlift_judge_from(guard, "", macro, &program);
    }
    if (!is_found) kernlift_object_to_missing(guard, guard->file);
    free(macro);
    free(path);
}
#endif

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
        if (!is_synced) kernlift_judge_sources(guard);
        kernlift_judge_links(manifest, guard->objection, sizeof guard->objection);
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

/* What a guard calls before a launcher whose runtime does not look at the sources itself. */
#define KERNLIFT_CHECK_SOURCES(launcher, name)                                                   \
    KERNLIFT_LAUNCHER int kernlift_guard_##launcher(const char *file, const char *manifest) {    \
        const int is_wanted = kernlift_get_settings()->mode != KERNLIFT_MODE_CPU;                \
        const char *objection = is_wanted ? kernlift_objection_to_sources(file, manifest, 0) : NULL; \
        if (objection) kernlift_warn_of_sources(name, objection);                                \
        return !objection;                                                                       \
    }

#endif
