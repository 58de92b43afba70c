/* Has a build start kernlift in place of each compiler, whatever name or path it has for that. */
#include "probe.h"

static char hook[PATH_MAX];

/* kernlift's own compilers are the real ones, and it takes the variable away from them. */
__attribute__((constructor)) static void read_settings(int count, char **arguments) {
    const char *given = getenv("KERNLIFT_PROBE_HOOK");
    if (count > 1 && strcmp(arguments[1], "hooked-compiler") == 0) return;
    snprintf(hook, sizeof hook, "%s", given ? given : "");
}

/* Whether a program has a name such as `cc`, `clang++-15` or `x86_64-linux-gnu-gcc-12`. */
static int is_compiler(const char *path) {
    static const char *const names[] = {"cc", "c89", "c99", "gcc", "clang", "c++", "g++", "clang++", "gfortran"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dash = strrchr(name, '-');
    const char *end = dash && !dash[1 + strspn(dash + 1, "0123456789.")] ? dash : name + strlen(name), *start = end;
    while (start > name && start[-1] != '-') start--;
    for (size_t at = 0; hook[0] && at < sizeof names / sizeof *names; at++)
        if (strlen(names[at]) == (size_t)(end - start) && strncmp(start, names[at], (size_t)(end - start)) == 0)
            return !slash || access(path, X_OK) == 0;
    return 0;
}

static size_t count_of(char *const *arguments) {
    size_t count = 0;
    while (arguments && arguments[count]) count++;
    return count;
}

/* Changes `path` and `arguments`, on the stack, as this may be the child of a `vfork`. */
#define HOOK(path, arguments)                                                      \
    char *hooked[count_of(arguments) + 3];                                         \
    if (count_of(arguments) > 0 && is_compiler(path)) {                            \
        hooked[0] = hook, hooked[1] = "hooked-compiler", hooked[2] = (char *)path; \
        memcpy(hooked + 3, arguments + 1, count_of(arguments) * sizeof *hooked);   \
        path = hook, arguments = hooked;                                           \
    }

#define REPLACE_EXEC(name, parameters, passed) \
    REPLACE(int, name, parameters) {           \
        HOOK(path, arguments)                  \
        return NEXT(name) passed;              \
    }
#define REPLACE_SPAWN(name)                                                                        \
    REPLACE_EXEC(name,                                                                             \
                 (pid_t *child, const char *path, const void *actions, const void *attributes,     \
                  char *const *arguments, char *const *variables),                                 \
                 (child, path, actions, attributes, arguments, variables))

REPLACE_EXEC(execv, (const char *path, char *const *arguments), (path, arguments))
REPLACE_EXEC(execvp, (const char *path, char *const *arguments), (path, arguments))
REPLACE_EXEC(execve, (const char *path, char *const *arguments, char *const *variables), (path, arguments, variables))
REPLACE_EXEC(execvpe, (const char *path, char *const *arguments, char *const *variables), (path, arguments, variables))
REPLACE_SPAWN(posix_spawn)
REPLACE_SPAWN(posix_spawnp)
