/* kernlift runtime: finds a program and its sources, and tells when they were written. */
#ifndef KERNLIFT_SOURCE_FILES_H
#define KERNLIFT_SOURCE_FILES_H

#include "linkage.h"
#include "source_tokens.h"

#include <sys/stat.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#if defined(__APPLE__)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (status).st_##kind##timespec.tv_nsec)
#elif defined(st_mtime)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (status).st_##kind##tim.tv_nsec)
#elif defined(__GLIBC__)
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time + (long long)(status).st_##kind##timensec)
#else
#define KERNLIFT_FILE_TIME(status, kind) (1000000000LL * (status).st_##kind##time)
#endif

static inline int kernlift_line_length(const char *line) { return (int)strcspn(line, "\n"); }

/* The path of the name in a line, from the folder in which `beside` lies. The caller frees it. */
static inline char *kernlift_path_in(const char *beside, const char *line) {
    return kernlift_path_from(beside, line, (size_t)kernlift_line_length(line));
}

/* The program or the library that holds the guard. The caller frees its path. */
static inline char *kernlift_find_program(const kernlift_module *modules) {
#if defined(_WIN32) || defined(__APPLE__)
    uint32_t size = 4096;
    char *path = (char *)calloc(size, 1);
#ifdef _WIN32
    if (path) GetModuleFileNameA(NULL, path, size - 1);
#else
    if (path) _NSGetExecutablePath(path, &size);
#endif
    return (void)modules, path;
#else
    while (modules && !modules->holds_guard) modules = modules->next;
    return modules ? kernlift_path_in("", modules->path) : NULL;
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

/* Whether a file was saved at the time of a __TIMESTAMP__, in whichever time zone. -1 if the text is no time. */
static inline int kernlift_was_saved_at(const struct stat *file, const char *stamp) {
    const char *months = "MarAprMayJunJulAugSepOctNovDecJanFeb", *found;
    char name[4];
    int day, hour, minute, second, year, month;
    long long offset;
    if (sscanf(stamp, "%*s %3s %d %d:%d:%d %d", name, &day, &hour, &minute, &second, &year) != 6 || !(found = strstr(months, name))) return -1;
    /* With years that begin in March, the leap day is their last. */
    month = (int)(found - months) / 3;
    year -= month >= 10;
    offset = 365LL * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719469;
    offset = ((offset * 24 + hour) * 60 + minute) * 60 + second - (long long)file->st_mtime;
    return offset % 900 == 0 && llabs(offset) <= 15 * 3600;
}

static inline int kernlift_is_same_file(const char *one, const char *other) {
    struct stat first, second;
    if (!one || !other || stat(one, &first) != 0 || stat(other, &second) != 0) return 0;
    return first.st_ino ? first.st_ino == second.st_ino && first.st_dev == second.st_dev : strcmp(one, other) == 0;
}

static inline void kernlift_push_path(kernlift_reader *unit, kernlift_list *paths, char *path) {
    char **added = path ? KERNLIFT_PUSH(unit, char *, *paths) : NULL;
    if (added) *added = path;
    else free(path);
}

static inline void kernlift_free_paths(kernlift_list *paths) {
    for (int at = 0; at < paths->count; at++) free(KERNLIFT_NTH(char *, *paths, at));
    free(paths->items);
}

#if defined(__linux__) && defined(__GNUC__)
/* <dirent.h> would take names, such as DIR, that copied code may have. */
extern void *kernlift_open_folder(const char *path) __asm__("opendir");
extern int kernlift_close_folder(void *folder) __asm__("closedir");
#ifdef __GLIBC__
extern void *kernlift_next_entry(void *folder) __asm__("readdir64");
#else
extern void *kernlift_next_entry(void *folder) __asm__("readdir");
#endif
enum { KERNLIFT_ENTRY_KIND = 18, KERNLIFT_ENTRY_NAME = 19, KERNLIFT_REGULAR_FILE = 8 };

/* Adds to the `folders`, which end in slashes, what may be one up to `depth` levels below them, and lists the C
 * sources on the way. It passes over hidden names, and stops after `most` entries. */
static inline void kernlift_walk(kernlift_reader *unit, kernlift_list *folders, kernlift_list *sources, int depth, int most) {
    for (int at = 0, level_end = folders->count; at < folders->count; at++) {
        const char *beside = KERNLIFT_NTH(char *, *folders, at), *entry;
        void *folder = most > 0 ? kernlift_open_folder(*beside ? beside : ".") : NULL;
        if (at == level_end) depth--, level_end = folders->count;
        while (folder && most-- > 0 && (entry = (const char *)kernlift_next_entry(folder)) != NULL) {
            const char *name = entry + KERNLIFT_ENTRY_NAME;
            const size_t length = strlen(name);
            char *path;
            if (name[0] == '.') continue;
            if (length > 2 && strcmp(name + length - 2, ".c") == 0) {
                kernlift_push_path(unit, sources, kernlift_path_from(beside, name, length));
            } else if (depth > 0 && entry[KERNLIFT_ENTRY_KIND] != KERNLIFT_REGULAR_FILE && (path = kernlift_path_from(beside, name, length + 1)) != NULL) {
                path[strlen(path)] = '/';
                kernlift_push_path(unit, folders, path);
            }
        }
        if (folder) kernlift_close_folder(folder);
    }
}
#else
static inline void kernlift_walk(kernlift_reader *unit, kernlift_list *folders, kernlift_list *sources, int depth, int most) {
    (void)unit, (void)folders, (void)sources, (void)depth, (void)most;
}
#endif

#endif
