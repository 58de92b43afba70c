/* What the libraries share that kernlift preloads into a user's build or program. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Begins the function that takes the place of the C library's `name`, however the headers declare or rename that. */
#define REPLACE(type, name, parameters)                                       \
    __attribute__((visibility("default"))) type replaced_##name parameters __asm__(#name); \
    type replaced_##name parameters

/* The C library's own. */
#define NEXT(name)                                                                \
    ({                                                                            \
        static void *known;                                                       \
        void *next = __atomic_load_n(&known, __ATOMIC_RELAXED);                   \
        if (!next) __atomic_store_n(&known, next = dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED); \
        (__typeof__(&replaced_##name))next;                                       \
    })

/* Whether `path` is the folder that has the first `length` bytes of `folder` as its name, or lies in it. */
static inline int is_within(const char *path, const char *folder, size_t length) {
    return length > 0 && strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Whether a file is in the temporary folder, and so has been built or copied from the project. */
static inline int is_in_copy(const char *path) {
    char real[PATH_MAX];
    const char *scratch = getenv("KERNLIFT_PROBE_FOLDER");
    return scratch && realpath(path, real) && is_within(real, scratch, strlen(scratch));
}

/* The same as a whole, for a function that only changes its arguments. */
#define REPLACE_AS(type, name, parameters, arguments) \
    REPLACE(type, name, parameters) { return NEXT(name) arguments; }
